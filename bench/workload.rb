# frozen_string_literal: true

# A target that does the same work for ever. On USR1 it prints the time and how far it has
# got; USR2 switches stackprof on, with the microseconds in the file `interval`, or off.
#
#   workload.rb KIND [NUMBER]

require 'stackprof'
require_relative '../crates/stackbraid/tests/fixtures/support'

# Counts rounds of one kind of work.
class Workload
  # Two readings of the clock that are further apart than this have had an interruption between them.
  INTERRUPTION = 3e-6

  # About 100 control frames, with a C frame and a `vm_exec` for every third.
  def deep(depth = 32)
    depth.zero? ? repeat { count_to(2000) } : [1].each { deep(depth - 1) }
  end

  # The same stack, but what it counts is the time in which nothing interrupted it. Unlike work
  # done, that does not drift with the machine's speed.
  def deep_clock(depth = 32)
    depth.zero? ? watch_clock : [1].each { deep_clock(depth - 1) }
  end

  # 100 Ruby frames in one `vm_exec`, and so a short native stack.
  def plain_clock(depth = 100) = depth.zero? ? watch_clock : plain_clock(depth - 1)

  def crowded(threads)
    threads.times { Thread.new { sleep } }
    deep
  end

  def switching
    there = Queue.new
    back = Queue.new
    Thread.new { loop { back << there.pop } }
    repeat { (there << 1) && back.pop }
  end

  def allocating = repeat { 200.times { Object.new } }

  def heavy
    require 'fiddle'
    function = Fiddle::Function.new(Fiddle.dlopen('./heavy.so')['heavy'], [Fiddle::TYPE_LONG], Fiddle::TYPE_LONG)
    repeat { function.call(1) }
  end

  # Each fork serves a request now and then.
  def rails(forks = 0)
    require_relative '../crates/stackbraid/tests/fixtures/rails/app'
    client = Rack::MockRequest.new(App)
    forks.times { fork { loop { client.get('/posts') && sleep(0.2) } } }
    repeat { client.get('/posts') }
  end

  private

  def start_stackprof = StackProf.start(mode: :wall, interval: Integer(File.read('interval')), raw: true)

  def announce
    @progress = 0
    trap('USR1') { puts "#{now} #{@progress}" }
    trap('USR2') { StackProf.stop ? StackProf.results : start_stackprof }
    puts 'ready'
  end

  def repeat
    announce
    loop do
      yield
      @progress += 1
    end
  end

  def watch_clock
    announce
    last = now
    loop do
      step = -last + (last = now)
      @progress += step if step < INTERRUPTION
    end
  end
end

Workload.new.public_send(ARGV.fetch(0), *ARGV.drop(1).map { Integer(_1) })
