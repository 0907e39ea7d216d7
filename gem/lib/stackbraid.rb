# frozen_string_literal: true

require_relative 'stackbraid/session'
require_relative 'stackbraid/version'

# Profiles this process from outside, with the stackbraid program.
#
# Options are the flags of `stackbraid record`, as in `rate: 1000, clock: :cpu, subprocesses: false`.
# `values: true` keeps command-line arguments, and `source: true` puts source text in the page.
# `quiet: true` keeps the summary and the warnings from being printed.
module Stackbraid
  autoload :Middleware, File.expand_path('stackbraid/middleware', __dir__)

  class << self
    # Records the block, and returns its value. The files are whole however the block ends.
    def profile(**options, &block)
      raise ArgumentError, 'Stackbraid.profile needs a block; without one, use Stackbraid.start and stop' unless block

      Session.new(**options).around(&block)
    end

    # Begins a recording, and returns once sampling has begun.
    def start(**options)
      Session.new(**options).start
      nil
    end

    # Ends the recording, and returns a Result once its files are whole; or nil, if none is running.
    def stop = Session.current&.stop

    # Reads recordings again, as in `report('import.braid', focus: 'Order', idle: true)`. The options are
    # the flags of `stackbraid report`. Returns the report, or nil if `output` names a file for it.
    def report(*recordings, quiet: false, **options)
      raise ArgumentError, 'Stackbraid.report needs the path of a recording' if recordings.empty?

      text, warnings = Program.report(recordings.map { File.path(_1) }, options)
      warn(warnings) unless quiet
      return if options[:output]

      options[:format].to_s == 'pprof' ? text : text.force_encoding(Encoding::UTF_8)
    end

    def running? = !Session.current.nil?

    # The path of the program.
    def executable = Program.path
  end
end
