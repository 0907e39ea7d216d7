# frozen_string_literal: true

require 'open3'
require_relative 'error'
require_relative 'keywords'

module Stackbraid
  # The stackbraid program: where it is, how it is given options, and how it fails.
  module Program
    CARRIED = File.expand_path('../../libexec/stackbraid', __dir__)
    FAILED = 1
    WRONG_ARGUMENTS = 2
    # Switches that are on unless the command line says `--no-…`.
    ON_BY_DEFAULT = %i[subprocesses recovered].freeze

    class << self
      def path
        path = File.expand_path(ENV.fetch('STACKBRAID_EXECUTABLE', CARRIED))
        return path if File.file?(path) && File.executable?(path)

        raise Error, "there is no program at #{path}; install the gem again, or set STACKBRAID_EXECUTABLE to one"
      end

      def flags(options)
        options.flat_map do |key, value|
          name = key.to_s.tr('_', '-')
          next value == false ? ["--no-#{name}"] : [] if ON_BY_DEFAULT.include?(key)

          value == true ? ["--#{name}"] : texts(value).map { |text| "--#{name}=#{text}" }
        end
      end

      # Runs `stackbraid report`. Returns what it printed, and its warnings.
      def report(recordings, options)
        text, errors, status = Open3.capture3(path, 'report', *flags(options), '--', *recordings, binmode: true)
        messages = errors.force_encoding(Encoding::UTF_8).scrub
        raise failure(status.exitstatus, messages) unless status.success?

        [text, warnings(messages)]
      end

      def warnings(messages) = messages.lines.grep(/\Astackbraid: warning: /).map { Keywords.in_advice(_1.chomp) }

      # The exception for a run that ended with `status`, having written `messages` to standard error.
      def failure(status, messages)
        if status == WRONG_ARGUMENTS
          reasons = messages.split("\n\n").grep_v(/\A(Usage:|For more information)/)
          return ArgumentError.new(Keywords.in_usage(reasons.join("\n").delete_prefix('error: ')).strip)
        end

        reason = messages.scan(/^stackbraid: (?!warning: )(.*)/).flatten.last if status == FAILED
        return Error.new(Keywords.in_advice(reason)) if reason

        Error.new("the program ended early, with status #{status || 'unknown'}\n#{messages}".strip)
      end

      private

      def texts(value)
        case value
        when nil, false then []
        when Hash then value.map { |key, item| "#{key}=#{item}" }
        when Array then value.map(&:to_s)
        else [value.to_s]
        end
      end
    end
  end
end
