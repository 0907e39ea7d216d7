# frozen_string_literal: true

# Measures what profiling costs the target and us. docs/performance.md explains the method.
#
#   cargo build --release && ruby bench/overhead.rb [CASE...]

require 'benchmark'
require 'json'
require 'tmpdir'

STACKBRAID = File.expand_path('../target/release/stackbraid', __dir__)
PAIRS = Integer(ENV.fetch('PAIRS', 30))
WINDOW = 0.25
SETTLING = 0.1

# Each case is a workload and a profiler: stackprof, `stackbraid gc --events`, or options for `stackbraid record`.
CASES = {
  'nothing' => ['deep', nil],
  'stackprof' => ['deep', :stackprof],
  'ebpf' => ['deep', %w[--backend ebpf --rate 1000]],
  'ptrace' => ['deep', %w[--backend ptrace --rate 1000]],
  'default' => ['deep', []],
  'crowded' => ['crowded', []],
  'switching' => ['switching', []],
  'rails' => ['rails', []],
  'gc-events' => ['rails', :events],
  'allocations' => ['allocating', %w[--allocations]]
}.freeze

def median(values) = values.sort[values.size / 2]

# A workload that runs beside us.
class Target
  def initialize(kind)
    @output = IO.popen([RbConfig.ruby, '-W0', "#{__dir__}/workload.rb", kind])
    @output.gets
    sleep 0.5
  end

  def pid = @output.pid

  def stop = Process.kill(:KILL, pid) && @output.close

  # Rounds a second over the next window.
  def speed
    sleep SETTLING
    before = progress
    sleep WINDOW
    time, rounds = progress.zip(before).map { |now, earlier| now - earlier }
    rounds / time
  end

  def profiled_by(profiler, &)
    return beside(%w[gc --events], out: 'out.braid', &) if profiler == :events
    return beside(%w[record -o out.braid -f none] + profiler, &) if profiler.is_a?(Array)

    Process.kill(:USR2, pid) if profiler
    yield.tap { Process.kill(:USR2, pid) if profiler }
  end

  private

  def progress = Process.kill(:USR1, pid) && @output.gets.split.map(&:to_f)

  def beside(arguments, **streams)
    File.write('out.braid', '')
    recorder = spawn(STACKBRAID, *arguments, '--pid', pid.to_s, err: 'log', **streams)
    sleep 0.005 while File.empty?('out.braid')
    yield(recorder).tap { Process.kill(:INT, recorder) && Process.wait(recorder) }
  end
end

def cpu_seconds(pid) = Dir["/proc/#{pid}/task/*/schedstat"].sum { |path| File.read(path).to_i } / 1e9

def peak_megabytes(pid) = File.read("/proc/#{pid}/status")[/VmHWM:\s+(\d+)/, 1].to_f / 1024

def samples_between(from, to)
  report = IO.popen([STACKBRAID, 'report', 'out.braid', '-f', 'json', '--from', from.to_s, '--to', to.to_s], &:read)
  JSON.parse(report)['samples'].values.sum
end

# Our own cost, once the first second has filled the caches.
def own_cost(target, options, seconds = Integer(ENV.fetch('SECONDS', 4)))
  cpu, early, late = target.profiled_by(options) do |recorder|
    sleep 1
    before = cpu_seconds(recorder)
    early = peak_megabytes(recorder)
    sleep seconds
    [cpu_seconds(recorder) - before, early, peak_megabytes(recorder)]
  end
  format('; we use %<core>.1f%% of a core, %<each>.0f µs a sample, %<early>.0f MB at first and %<late>.0f MB at last',
         core: 100 * cpu / seconds, each: 1e6 * cpu / samples_between(1, 1 + seconds), early:, late:)
end

def gc_answer(target)
  times = Array.new(21) { Benchmark.realtime { system(STACKBRAID, 'gc', '--pid', target.pid.to_s, out: 'log') } }
  format('; `gc --pid` answers in %<time>.0f ms', time: 1000 * median(times))
end

Dir.mktmpdir do |directory|
  Dir.chdir(directory)
  (ARGV.empty? ? CASES.keys : ARGV).each do |name|
    kind, profiler = CASES.fetch(name)
    target = Target.new(kind)
    pairs = Array.new(PAIRS) { [target.speed, target.profiled_by(profiler) { target.speed }] }
    print format('%<name>-12s %<speed>7.0f rounds/s, slowed %<ratio>.3f×',
                 name:, speed: median(pairs.map(&:first)), ratio: median(pairs.map { |alone, beside| alone / beside }))
    print gc_answer(target) if profiler == :events
    puts profiler.is_a?(Array) ? own_cost(target, profiler) : ''
  ensure
    target&.stop
  end
end
