# frozen_string_literal: true

require_relative 'recorder'
require_relative 'result'

module Stackbraid
  # The one recording that a process may have, through its forks and up to its exit.
  #
  # No Mutex guards this, so that a signal's handler may start and stop it. Each claim is a single
  # `||=`, within which CRuby does not switch threads.
  class Session
    # A child is sampled with its parent, but the recording is not the child's to end.
    module ForkHook
      def _fork = super.tap { |pid| Session.current&.disown if pid.zero? }
    end

    class << self
      attr_reader :current

      # Makes this the current session, unless another is.
      def claim?(session)
        return false unless (@current ||= session).equal?(session)

        hook unless Process.is_a?(ForkHook)
        true
      end

      def release(session)
        @current = nil if @current.equal?(session)
      end

      private

      def hook
        Process.singleton_class.prepend(ForkHook)
        # A finalizer runs after every `at_exit` block, which is where a test suite does its work.
        ObjectSpace.define_finalizer(ForkHook, proc { current&.stop_or_warn })
      end
    end

    def initialize(quiet: false, **options)
      @quiet = quiet
      @recorder = Recorder.new(options)
      @directory = Dir.pwd
    end

    def start
      Session.claim?(self) or raise BusyError, 'this process is already being recorded; call Stackbraid.stop first'
      @recorder.start
      @started = true
    ensure
      let_go unless @started
    end

    # Returns the Result, or nil to all but the first caller.
    def stop
      token = Object.new
      return unless @started && (@stopper ||= token).equal?(token)

      begin
        Result.new(@recorder.stop, @directory).tap { |result| show(result) unless @quiet }
      ensure
        let_go
      end
    end

    # For when an exception would hide another, or has nowhere to go.
    def stop_or_warn
      stop
    rescue Error => e
      warn "stackbraid: #{e.message}"
    end

    def around
      start
      yield
    rescue Exception # rubocop:disable Lint/RescueException -- it is raised again
      stop_or_warn
      raise
    ensure
      stop
    end

    # Called in a forked child.
    def disown
      @started = false
      @recorder.admit
      let_go
    end

    private

    def let_go
      @recorder.close
      Session.release(self)
    end

    def show(result) = warn([*result.warnings, result.summary].reject(&:empty?))
  end
end
