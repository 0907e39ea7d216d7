# frozen_string_literal: true

# A target that does the same work for ever. Once it is warm it prints its pid, and so does each fork,
# which a line on its input asks for. On USR1 a process prints its CPU time and how far it has got.
# USR2 starts the profiler that the file `peer` names, with the microseconds between its samples, or stops it.
#
#   workload.rb KIND [NUMBER]

require_relative '../crates/stackbraid/tests/fixtures/support'

# Counts rounds of one kind of work.
class Workload
  WARM_UP = 1.5

  # About 100 control frames, with a C frame and a `vm_exec` for every third.
  def deep(depth = 32)
    depth.zero? ? repeat { count_to(2000) } : [1].each { deep(depth - 1) }
  end

  # 100 Ruby frames in one `vm_exec`, and so a short native stack.
  def plain(depth = 100) = depth.zero? ? repeat { count_to(2000) } : plain(depth - 1)

  def crowded(threads)
    @setup = -> { threads.times { Thread.new { sleep } } }
    deep
  end

  def switching
    there = back = nil
    @setup = lambda do
      there, back = Array.new(2) { Queue.new }
      Thread.new { loop { back << there.pop } }
    end
    repeat { (there << 1) && back.pop }
  end

  def threads = repeat { Thread.new { count_to(1) }.join }

  def allocating = repeat { 200.times { Object.new } }

  # malloc maps and unmaps a block of this size each time, so nearly all the time goes into page faults.
  def faulting = repeat { ('x' * (33 << 20)).clear }

  # Ten workers with five threads each, all of which wait.
  def idle
    10.times { fork { Array.new(5) { Thread.new { sleep } }.each(&:join) } }
    repeat { sleep 1 }
  end

  def heavy
    require 'fiddle'
    function = Fiddle::Function.new(Fiddle.dlopen('./heavy.so')['heavy'], [Fiddle::TYPE_LONG], Fiddle::TYPE_LONG)
    repeat { function.call(1) }
  end

  # Each worker serves a request now and then.
  def rails(workers = 0)
    require_relative '../crates/stackbraid/tests/fixtures/rails/app'
    request = -> { App.call(Rack::MockRequest.env_for('/posts')).last.close }
    workers.times { fork { loop { request.call.then { sleep(0.2) } } } }
    repeat(&request)
  end

  private

  def switch_peer
    return @stop_peer = @stop_peer.call && nil if @stop_peer

    peer, interval = File.read('peer').split
    @stop_peer = send(:"start_#{peer}", Integer(interval))
  end

  def start_stackprof(interval)
    StackProf.start(mode: :wall, interval:, raw: true)
    -> { StackProf.stop && StackProf.results }
  end

  def start_vernier(interval)
    Vernier.start_profile(interval:)
    -> { Vernier.stop_profile }
  end

  def announce
    trap('USR1') { puts "#{Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)} #{@progress}" }
    trap('USR2') { switch_peer }
    puts Process.pid
  end

  # Returns in each fork.
  def make_forks
    Process.detach(@child) while $stdin.gets && (@child = fork)
    exit! if @child
    @setup&.call
  end

  def repeat
    @progress = 0
    @setup&.call
    warm = now + WARM_UP
    yield while now < warm
    puts(Process.pid) || make_forks if ENV.key?('FORKS')
    announce
    loop do
      yield
      @progress += 1
    end
  end
end

ENV.fetch('PEERS', '').split.each { require _1 }
Workload.new.public_send(ARGV.fetch(0), *ARGV.drop(1).map { Integer(_1) })
