# frozen_string_literal: true

# What each profiler costs its target. They take turns on one process, between unprofiled windows.
#
#   ruby bench/slowdown.rb [WORKLOAD...]

require_relative 'support/figures'
require_relative 'support/profilers'

ROUNDS = Integer(ENV.fetch('ROUNDS', 15))
# What a profiler does once, such as reading symbols, is left out.
START_UP = 0.5

# Each is a profiler of `Profilers`, and its arguments.
PEERS = [[:floor, 1000], [:stackprof, 1000], [:ebpf, 1000], [:floor, 10_000], [:stackprof, 10_000], [:ebpf, 10_000],
         [:ptrace, 100], [:rbspy, 100]].freeze
CASES = {
  'plain_clock' => PEERS,
  'deep_clock' => PEERS,
  'rails' => [[:record], [:gc_events], [:rbspy, 100]],
  'dotnet' => [[:floor, 1000], [:ebpf, 1000]],
  'switching' => [[:record]],
  'allocating' => [[:record, '--allocations']]
}.freeze

def ratios(target, profilers)
  before = target.speed
  profilers.map do |profiler|
    profiled = profiler.call(target) { sleep(START_UP) && target.speed }
    after = target.speed
    ((before + after) / 2 / profiled).tap { before = after }
  end
end

each_case(CASES) do |workload, cases|
  cases = [[:nothing], *cases]
  profilers = cases.map { Profilers.public_send(*_1) }
  rounds = Target.run(workload) { |target| Array.new(ROUNDS) { ratios(target, profilers) } }
  cases.zip(rounds.transpose) { |name, all| puts "#{workload}, #{name.join(' ')}: slowed #{spread(all, 3)}" }
end
