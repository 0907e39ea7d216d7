# frozen_string_literal: true

# `stackbraid heap` beside `ObjectSpace.dump_all`, on the same heap: ruby bench/heap.rb [CASE...]
# RUBY names the Ruby that holds it, and STACKBRAID the program to measure.

require_relative 'support/figures'
require_relative 'support/target'

STACKBRAID = ENV.fetch('STACKBRAID', "#{ROOT}/target/release/stackbraid")
ROUNDS = Integer(ENV.fetch('ROUNDS', 3))

# Each record is ten objects. The keys are shared, and every tenth record is in an index too.
HOLDER = <<~'RUBY'
  require 'objspace'
  class Record
    def initialize(number)
      @name = "record #{number}"
      @body = 'x' * 330
      @tags = Array.new(3) { |tag| "tag #{tag}" }
      @fields = { 'id' => number, 'note' => "note #{number}", 'seen' => [number] }
    end
  end
  RECORDS = Array.new(Integer(ARGV[0])) { |number| Record.new(number) }
  INDEX = (0...RECORDS.size).step(10).to_h { |number| [number, RECORDS[number]] }
  GC.start
  $stdout.sync = true
  puts 'ready'
  puts File.open('dump', 'w') { |file| ObjectSpace.dump_all(output: file).size } while $stdin.gets
RUBY

def timed
  began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  [yield, Process.clock_gettime(Process::CLOCK_MONOTONIC) - began]
end

# Its peak memory in megabytes.
def run_heap(pid)
  waiter = Process.detach(spawn(STACKBRAID, 'heap', '--pid', pid.to_s, '--output', 'heap.json', err: File::NULL))
  peak = 0
  begin
    peak = [peak, megabytes(waiter.pid, 'VmHWM')].max until waiter.join(0.01)
  rescue Errno::ENOENT, Errno::ESRCH
    # It has just ended.
  end
  waiter.value.success? ? peak : abort('stackbraid heap failed')
end

def round(holder)
  peak, whole = timed { run_heap(holder.pid) }
  heap = JSON.parse(File.read('heap.json'))
  _, dump = timed { holder.puts || holder.gets }
  File.delete('dump')
  figures(heap, dump, whole, peak)
end

def figures(heap, dump, whole, peak)
  resident = heap['resident_bytes'] / 1024.0 / 1024
  { 'resident, MiB' => resident, 'million objects' => heap['objects'] / 1e6, 'dump_all, s' => dump,
    'pause, s' => heap['pause_s'], 'dump_all / pause' => dump / heap['pause_s'], 'whole command, s' => whole,
    'whole command / dump_all' => whole / dump, 'our memory, MiB' => peak, 'ours / resident' => peak / resident }
end

each_case({ '100MB' => 100_000, '1GB' => 1_000_000 }) do |name, records|
  IO.popen([ENV.fetch('RUBY', RbConfig.ruby), '-e', HOLDER, records.to_s], 'r+') do |holder|
    holder.gets
    rounds = Array.new(ROUNDS) { round(holder) }
    puts name
    rounds[0].each_key { |figure| puts "  #{figure}: #{spread(rounds.map { _1[figure] }, 2)}" }
  end
end
