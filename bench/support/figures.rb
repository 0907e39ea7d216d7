# frozen_string_literal: true

require 'tmpdir'

# The median, and the range of the middle half.
def spread(values, digits)
  low, middle, high = [1, 2, 3].map { |quarter| format("%.#{digits}f", values.sort[values.size * quarter / 4]) }
  "#{middle} (#{low}-#{high})"
end

# Runs the cases that the arguments name, or all, in a directory of their own.
def each_case(cases, &block)
  $stdout.sync = true
  Dir.mktmpdir do |directory|
    Dir.chdir(directory) { (ARGV.empty? ? cases : cases.slice(*ARGV)).each(&block) }
  end
end
