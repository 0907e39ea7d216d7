# frozen_string_literal: true

# What profiling costs the profiler: CPU, memory and disk, and how they grow with the work.
#
#   ruby bench/cost.rb [CASE...]

require 'benchmark'
require 'zlib'
require_relative 'support/figures'
require_relative 'support/profilers'

WINDOWS = Integer(ENV.fetch('WINDOWS', 7))
WINDOW = 0.5
WARM_UP = 5

def cpu_seconds(pid) = Dir["/proc/#{pid}/task/*/schedstat"].sum { |path| File.read(path).to_i } / 1e9

def stackbraid(*arguments) = IO.popen([Profilers::STACKBRAID, *arguments], err: 'log', &:read)

def report(file) = JSON.parse(stackbraid('report', file, '--format', 'json'))

# The profiler's share of a core in each window, once its caches are full, and its peak memory.
def usage(target, profiler, windows)
  profiler.call(target) do |pid|
    sleep WARM_UP
    clock = [cpu_seconds(pid)] + Array.new(windows) { sleep(WINDOW) && cpu_seconds(pid) }
    [clock.each_cons(2).map { |before, after| (after - before) / WINDOW }, megabytes(pid, 'VmHWM').floor]
  end
end

def describe(shares, megabytes, rate)
  microseconds = spread(shares.map { 1e6 * _1 / rate }, 0)
  "#{spread(shares.map { 100 * _1 }, 1)}% of a core, #{microseconds} µs a sample, #{megabytes} MB"
end

def ours(workload, profiler, windows: WINDOWS)
  shares, megabytes = Target.run(*workload) { usage(_1, profiler, windows) }
  samples, seconds = report('out.braid').values_at('samples', 'duration_s')
  all = samples.values.sum
  format('%<usage>s, %<bytes>.1f bytes a sample, %<lost>.2f%% lost',
         usage: describe(shares, megabytes, all / seconds), bytes: File.size('out.braid').fdiv(all),
         lost: 100.0 * samples['lost'] / all)
end

def idle
  shares, megabytes = Target.run('idle') { usage(_1, Profilers.record, 2 * WINDOWS) }
  "#{spread(shares.map { 100 * _1 }, 2)}% of a core, #{megabytes} MB"
end

def rbspy
  shares, megabytes = Target.run('deep') { usage(_1, Profilers.rbspy(100), WINDOWS) }
  samples = Zlib::GzipReader.open('rbspy.gz') { _1.each_line.count }
  describe(shares, megabytes, samples / (WARM_UP + (WINDOWS * WINDOW)))
end

def milliseconds(*command) = 1000 * Benchmark.realtime { system(*command, %i[out err] => 'log', exception: true) }

def snapshots
  commands = [%w[snapshot], %w[snapshot --locals], %w[gc]].map { [Profilers::STACKBRAID, *_1] }
  commands << [Profilers::RBSPY, 'snapshot']
  times = Target.run('rails') { |target| Array.new(21) { commands.map { milliseconds(*_1, "--pid=#{target.pid}") } } }
  commands.zip(times.transpose).map { |words, all| "#{File.basename(words.join(' '))} #{spread(all, 0)} ms" }
end

# The share of our own CPU time that goes into finding hidden frames, by profiling ourselves.
def recovery
  Target.run('deep') do |target|
    Profilers.ebpf(1000).call(target) do |pid|
      sleep WARM_UP
      stackbraid('record', *%w[-o self.braid -f none --clock cpu --rate 5000 --duration 6s], "--pid=#{pid}")
    end
  end
  rows = report('self.braid')['stacks']
  hidden = rows.select { |row| row['frames'].any? { _1['name'].match?(/hidden_|tail_call|Sources/) } }
  "#{hidden.sum { _1['samples'] }} of #{rows.sum { _1['samples'] }} samples of stackbraid itself"
end

# Builds heavy.so, of 24 copies of a unit that has many types.
def heavy_dwarf
  File.write('types.c', Array.new(50_000) { "struct s#{_1} { int a, b, c, d, e, f, g; };\n" }.join)
  system(*%w[cc -g -fno-eliminate-unused-debug-types -c types.c], exception: true)
  File.write('heavy.c', 'static long step(long a) { return a * 31 + 7; }
                         long heavy(long a) { for (int i = 0; i < 99999; i++) a = step(a); return a; }')
  system(*%w[cc -g -O2 -shared -fPIC -o heavy.so heavy.c], *['types.o'] * 24, exception: true)
  "#{File.size('heavy.so') / 1_000_000} MB: #{ours('heavy', Profilers.ebpf(1000))}"
end

CASES = {
  'plain-1k' => -> { ours('plain', Profilers.ebpf(1000)) },
  'plain-x10' => -> { ours(%w[plain 1000], Profilers.ebpf(1000)) },
  'ebpf-1k' => -> { ours('deep', Profilers.ebpf(1000)) },
  'ebpf-10k' => -> { ours('deep', Profilers.ebpf(10_000)) },
  'ptrace-100' => -> { ours('deep', Profilers.ptrace(100)) },
  'rbspy-100' => -> { rbspy },
  'rails' => -> { ours('rails', Profilers.record) },
  'rails-10-forks' => -> { ours(%w[rails 10], Profilers.record) },
  'idle' => -> { idle },
  'dotnet-1k' => -> { ours('dotnet', Profilers.ebpf(1000)) },
  'depth-x10' => -> { ours(%w[deep 320], Profilers.ebpf(1000)) },
  'duration-x10' => -> { ours('deep', Profilers.ebpf(1000), windows: 10 * WINDOWS) },
  '20-threads' => -> { ours(%w[crowded 20], Profilers.record) },
  '200-threads' => -> { ours(%w[crowded 200], Profilers.record) },
  'snapshots' => -> { snapshots.join(', ') },
  'recovery' => -> { recovery },
  'heavy-dwarf' => -> { heavy_dwarf }
}.freeze

each_case(CASES) { |name, measure| puts "#{name}: #{measure.call}" }
