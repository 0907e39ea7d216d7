# frozen_string_literal: true

# What each profiler costs its target. Two forks of one warm process share a CPU, and one is profiled.
# Both meet the same drift of the machine, so the ratio of their work for each CPU second is steady.
# Then the other is profiled, which cancels their luck with memory. Profilers run on the second CPU.
#
#   ruby bench/slowdown.rb [WORKLOAD...]
#
# PEERS names the gems to compare with, TARGET_RUBY another Ruby, and ONLY a pattern of profilers.

require_relative 'support/figures'
require_relative 'support/profilers'

ROUNDS = Integer(ENV.fetch('ROUNDS', 5))
# The seconds of start-up that are left out, and those that are measured. In its first seconds a recording
# reads symbols and times each pause of the collector. Rails needs long, since its major collections are few.
WINDOWS = Hash.new([0.5, 1]).merge('rails' => [2.5, 3]).freeze
GEMS = ENV.fetch('PEERS', 'stackprof')

def peers(rate) = [[:floor, rate], *GEMS.split.map { [:inside, _1, rate] }, [:ebpf, rate]]

# Each is a profiler of `Profilers`, and its arguments.
CASES = {
  'rails' => [*peers(249), *peers(1000), [:record, '--memory'], [:record, '--kernel']],
  'plain' => peers(10_000),
  'deep' => peers(10_000),
  'allocating' => [*peers(249), [:record, '--allocations']],
  'switching' => peers(249),
  'threads' => [[:record]],
  'faulting' => [[:record], [:record, '--memory']]
}.freeze

def slowdown(profiler, (start_up, window), profiled, control)
  profiler.call(profiled) do
    sleep start_up
    before = [profiled, control].map(&:progress)
    sleep window
    speeds = [profiled, control].zip(before).map do |target, (began, done)|
      seconds, rounds = target.progress
      (rounds - done) / (seconds - began)
    end
    speeds.last / speeds.first
  end
end

def both_ways(*how, forks) = Math.sqrt(slowdown(*how, *forks) * slowdown(*how, *forks.reverse))

system('taskset', '-pc', '1', Process.pid.to_s, out: File::NULL, exception: true)
each_case(CASES) do |workload, cases|
  cases = [[:nothing], *cases].select { _1.join(' ').match?(ENV.fetch('ONLY', '')) }
  profilers = cases.map { Profilers.public_send(*_1) }
  rounds = Target.run(workload, environment: { 'FORKS' => '', 'PEERS' => GEMS }) do |target|
    Array.new(ROUNDS) { target.two_forks { |forks| profilers.map { both_ways(_1, WINDOWS[workload], forks) } } }
  end
  cases.zip(rounds.transpose) { |name, all| puts "#{workload}, #{name.join(' ')}: #{spread(all, 3)}" }
end
