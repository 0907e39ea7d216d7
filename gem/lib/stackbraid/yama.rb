# frozen_string_literal: true

module Stackbraid
  # Under Yama's scope 1, a process is open only to its ancestors and to the one tracer that it names.
  module Yama
    SCOPE = '/proc/sys/kernel/yama/ptrace_scope'
    PRCTL = RUBY_PLATFORM.start_with?('aarch64') ? 167 : 157
    PR_SET_PTRACER = 0x59616d61

    class << self
      # Opens this process to `pid` and its descendants. The kernel takes that back when `pid` exits.
      def allow(pid)
        return unless File.read(SCOPE).to_i == 1

        # Fiddle is a gem of its own since Ruby 4.0, and `syscall` warns under -w.
        without_verbose_warnings { syscall(PRCTL, PR_SET_PTRACER, pid, 0, 0, 0) }
      rescue SystemCallError
        # There is no Yama, or the tracer has gone. If this matters, the program says so.
        nil
      end

      private

      def without_verbose_warnings
        verbose = $VERBOSE
        $VERBOSE &&= false
        yield
      ensure
        $VERBOSE = verbose
      end
    end
  end
end
