# frozen_string_literal: true

module Stackbraid
  # The program's messages name its flags, and the gem's users have written keywords.
  module Keywords
    # Advice may also name the flags of Docker or of a whole command, which must stay as they are.
    IN_ADVICE = %w[allocations backend clock debug-dir duration endpoint focus fold format frames from idle keep-last
                   kernel label memory no-subprocesses output push rate request source thread to values
                   weight].freeze
    # A flag with its value, where a message gives one.
    CHOICES = /--[a-z]+ (?:auto|ebpf|ptrace|wall|cpu|json|html|none|all)\b/
    FLAG = /(?<![\w-])(?:#{CHOICES}|--[a-z][a-z-]*(?: <[A-Z=]+>)?)/
    COMMAND = /`(?:stackbraid|docker|kubectl|sudo) [^`]*`/

    class << self
      # For a failure or a warning.
      def in_advice(text)
        text.gsub(/#{COMMAND}|#{FLAG}/o) do |found|
          IN_ADVICE.include?(found[/\A--([a-z-]+)/, 1]) ? keyword(found) : found
        end
      end

      # For what the program's parser says of its arguments, all of which are the caller's keywords.
      def in_usage(text)
        text.gsub(/^ *tip: to pass .*\n?/, '')
            .sub(/unexpected argument '(#{FLAG})' found/o, 'unknown keyword \1')
            .sub('a similar argument exists', 'a similar keyword exists')
            .sub('required arguments', 'required keywords')
            .gsub(/(?<!value )'(#{FLAG})'|(?<!')#{FLAG}/o) { |found| keyword(found.delete("'")) }
      end

      private

      def keyword(flag)
        name, _, value = flag.delete_prefix('--').tr('-', '_').partition(' ')
        return "#{name.delete_prefix('no_')}: false" if name.start_with?('no_')

        value.match?(/\A[a-z]/) ? "#{name}: :#{value}" : "#{name}:"
      end
    end
  end
end
