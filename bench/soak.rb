# frozen_string_literal: true

# Records a puma cluster while its workers restart, reload code and compact their heaps, and while a
# second profiler attaches and is killed. Fails if a request does, if a name is stale, or if the
# recorder's memory or descriptors grow.
#
#   ruby bench/soak.rb [MINUTES]

require 'tmpdir'
require_relative 'support/figures'
require_relative 'support/profilers'
require_relative 'support/puma'

MINUTES = Float(ARGV.fetch(0, 30))
TENTH = MINUTES * 6
$stdout.sync = true

# Runs the block until the soak is over, and counts what it returns.
def repeatedly(pause)
  finish = Time.now + (MINUTES * 60)
  Thread.new { Hash.new(0).tap { |counts| counts[yield] += 1 while sleep(pause) && Time.now < finish } }
end

def attach_and_die(puma)
  backend = %w[ebpf ptrace].sample
  options = %W[-o second.braid -f none --backend #{backend} --pid #{puma}]
  second = spawn(Profilers::STACKBRAID, 'record', *options, err: 'second.log')
  sleep rand(0.02..0.8)
  Process.kill(:KILL, second) && Process.wait(second)
  backend
end

def footprint(pid)
  [megabytes(pid, 'VmRSS').floor, Dir.children("/proc/#{pid}/fd").size].tap { puts "#{_1[0]} MB, #{_1[1]} descriptors" }
end

def stale?(stack)
  numbers = stack.scan(/(?:outer|inner)_(\d+)/).flatten.uniq
  !numbers.one? || numbers.first.to_i % 11 != stack.scan('nest;').size - 1
end

# How many samples ran generated code, and how many of them name another generation than their own.
def stale_names
  options = %w[--format collapsed --frames ruby --weight cpu]
  stacks = IO.popen([Profilers::STACKBRAID, 'report', 'out.braid', *options], &:readlines).grep(/(outer|inner)_\d/)
  [stacks, stacks.select { stale?(_1) }].map { |all| all.sum { _1.split.last.to_i } }
end

def soak(puma, recorder)
  workers = [repeatedly(0.05) { puma.get }, repeatedly(3) { attach_and_die(puma.pid) },
             repeatedly(20) { puma.restart_worker }]
  footprints = Array.new(10) { sleep(TENTH) && footprint(recorder) }
  [*workers.map(&:value), footprints]
end

Dir.mktmpdir do |directory|
  Dir.chdir(directory)
  answers, kills, restarts, footprints = ReloadingPuma.run { |puma| Profilers.record.call(puma) { soak(puma, _1) } }
  samples, stale = stale_names
  puts "answers: #{answers}; profilers killed: #{kills}; workers restarted: #{restarts.values.sum}"
  puts "#{stale} of #{samples} samples in reloaded code have a stale name"
  early, late = [footprints[2, 4], footprints[6, 4]].map { _1.transpose.map(&:max) }
  abort 'failed' unless answers.keys == ['200'] && samples.positive? && stale.zero?
  abort 'the recorder grew' if early.zip(late).any? { |before, after| after > before * 1.15 }
end
