# frozen_string_literal: true

require 'tmpdir'
require_relative 'body'
require_relative 'heading'
require_relative 'session'

module Stackbraid
  # Rack middleware that profiles a request, and answers with the page in place of the app's response.
  #
  #   use Stackbraid::Middleware, authorize: ->(env) { env['QUERY_STRING'] == 'profile' && admin?(env) }
  #
  # Only the requests that `authorize` allows are profiled, and without it none is. `source: true`
  # puts source text in the page. `report` holds flags of `stackbraid report`, and the other options
  # are those of `stackbraid record`.
  class Middleware
    # A request is short, so it is sampled more often than a process is.
    DEFAULTS = { rate: 999, subprocesses: false }.freeze
    # The seconds for which a request waits for its turn, and for which its body is read.
    PATIENCE = 30
    # The app's own policy would forbid the page's inline script.
    POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"

    # Rack 2 and older Rails pass the options as a positional Hash.
    def initialize(app, options = {})
      @app = app
      @authorize = options[:authorize]
      # The thread's every wait is the request's, so none is idle.
      @report = { idle: true, **options.slice(:source), **options.fetch(:report, {}) }
      @record = DEFAULTS.merge(options.except(:authorize, :report, :source))
      return if @authorize.nil? || @authorize.respond_to?(:call)

      raise ArgumentError, "authorize must be a callback that takes the Rack env, not #{@authorize.inspect}"
    end

    def call(env) = @authorize&.call(env) ? profile(env) : @app.call(env)

    private

    def profile(env)
      Dir.mktmpdir('stackbraid') do |directory|
        recording = File.join(directory, 'request.braid')
        heading = Heading.new(env, values: @record[:values])
        thread, status = identified { record(recording) { serve(env) } }
        page, = Program.report([recording], { title: heading.text(status), **@report, format: :html, thread: })
        answer(env, 200, 'text/html', page, 'x-stackbraid-status' => status.to_s)
      end
    rescue Error => e
      answer(env, e.is_a?(BusyError) ? 503 : 500, 'text/plain', "stackbraid: #{e.message}\n")
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    # Returns what `--thread` knows this thread by, and the block's value. An M:N thread shares its
    # tids with others, so it borrows a name.
    def identified
      thread = Thread.current
      return [thread.native_thread_id, yield] unless RUBY_DESCRIPTION.include?('+MN')

      name = thread.name
      begin
        [thread.name = "request #{thread.object_id}", yield]
      ensure
        thread.name = name
      end
    end

    def record(output, &)
      deadline = now + PATIENCE
      session = Session.new(**@record, output:, format: :none, quiet: true)
      sleep 0.02 until Session.claim?(session) || now > deadline
      session.around(&)
    end

    # Returns the app's status.
    def serve(env)
      status, headers, body = @app.call(env)
      Body.drain(body, PATIENCE, headers['rack.hijack'])
      status
    end

    def answer(env, status, type, text, headers = {})
      headers = { 'content-type' => "#{type}; charset=utf-8", 'content-length' => text.bytesize.to_s,
                  'cache-control' => 'no-store', 'content-security-policy' => POLICY, **headers }
      [status, headers, env['REQUEST_METHOD'] == 'HEAD' ? [] : [text]]
    end
  end
end
