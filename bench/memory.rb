# frozen_string_literal: true

# What `record --memory` adds to the cost of a recording. Two forks of one process share a core, so
# both meet the same drift of the machine. Both are recorded, and one of them with --memory.
#
#   ruby bench/memory.rb [CASE...]

require_relative 'support/figures'
require_relative 'support/profilers'

ROUNDS = Integer(ENV.fetch('ROUNDS', 7))
SECONDS = 4.5

def clock(id) = Process.clock_gettime(id)

# Pieces of work for each CPU second.
def speed(work)
  finish = clock(Process::CLOCK_MONOTONIC) + SECONDS
  # A new fork copies the pages that it writes to, which a worker has long since done.
  work.call while clock(Process::CLOCK_MONOTONIC) < finish - (SECONDS / 3)
  began = clock(Process::CLOCK_THREAD_CPUTIME_ID)
  pieces = (1..).find { work.call && clock(Process::CLOCK_MONOTONIC) > finish }
  pieces / (clock(Process::CLOCK_THREAD_CPUTIME_ID) - began)
end

def record(pid, flags)
  ready, says_ready = IO.pipe
  options = ['--ready-fd', '3', '-f', 'none', '-o', "#{pid}.braid", *flags]
  spawn(Profilers::STACKBRAID, 'record', "--pid=#{pid}", *options, 3 => says_ready, err: 'log')
  says_ready.close
  ready.gets or abort File.read('log')
end

# Starts a fork and its recorder. The fork works once `gate` is closed, and writes its speed to the pipe.
def recorded(work, gate, *flags)
  child = IO.popen('-')
  unless child
    gate.last.close
    $stdout.syswrite(speed(work)) if gate.first.read
    exit!
  end
  system('taskset', '-pc', '0', child.pid.to_s, out: File::NULL, exception: true)
  record(child.pid, flags)
  child
end

def slowdown(&work)
  Array.new(ROUNDS) do
    gate = IO.pipe
    results = [recorded(work, gate), recorded(work, gate, '--memory')]
    gate.each(&:close)
    without, with = results.map { Float(_1.read) }
    Process.waitall
    without / with
  end
end

def rails
  require_relative '../crates/stackbraid/tests/fixtures/rails/app'
  request = proc { App.call(Rack::MockRequest.env_for('/posts')).tap { _1.last.close } }
  200.times(&request)
  slowdown(&request)
end

# malloc maps and unmaps a block of this size each time, so nearly all the time goes into page faults.
def faults = slowdown { ('x' * (33 << 20)).clear }

each_case('rails' => -> { rails }, 'faults' => -> { faults }) do |name, measure|
  puts "#{name}: #{spread(measure.call, 3)}"
end
