# frozen_string_literal: true

require 'tmpdir'

# The median, and the range of the middle half.
def spread(values, digits)
  low, middle, high = [1, 2, 3].map { |quarter| format("%.#{digits}f", values.sort[values.size * quarter / 4]) }
  "#{middle} (#{low}-#{high})"
end

# A size from a process's status: `VmRSS` now, or `VmHWM` at its peak.
def megabytes(pid, field) = File.read("/proc/#{pid}/status")[/#{field}:\s+(\d+)/, 1].to_f / 1024

# Runs the cases that the arguments name, or all, in a directory of their own.
def each_case(cases, &block)
  $stdout.sync = true
  Dir.mktmpdir do |directory|
    Dir.chdir(directory) { (ARGV.empty? ? cases : cases.slice(*ARGV)).each(&block) }
  end
end
