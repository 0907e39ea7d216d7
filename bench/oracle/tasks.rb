# frozen_string_literal: true

require_relative 'source'

module Oracle
  # Ways to spend time that profilers get wrong. Each returns the frames of the timed methods that it
  # defines, which a worker calls in turn.
  module Tasks
    KINDS = %i[naps queries hand_off threads commands forks in_step].freeze
    THREAD = %w[Thread.new Thread#initialize Thread#join].freeze
    QUEUE = %w[Thread::Queue#pop Thread::Queue#push Thread::Queue#<<].freeze

    private

    # The clocks are read inside the method, since a thread is often preempted as it reads one.
    def timed(kind, body, *others)
      name = "#{kind}_#{source.id}"
      method = source.define(name, "wall = now; used = cpu; #{body}; " \
                                   "CPU[:#{name}] += cpu - used; WALL[:#{name}] += now - wall")
      method.callees.push(@spin, *@clocks)
      source.aside(method, 'Hash#[]', 'Hash#[]=', 'Hash#default', others)
    end

    def busy = timed('work', "spin(#{random.rand(20_000..80_000)})")

    def naps = [busy, timed('nap', "sleep(#{pick([0.0002, 0.001, 0.003])})", 'Kernel#sleep')]

    def queries
      [timed('short_waits', "i = 0; sleep(0.0001) while (i += 1) < #{random.rand(20..60)}", 'Kernel#sleep'),
       timed('long_wait', 'sleep(0.01)', 'Kernel#sleep')]
    end

    def hand_off
      there, back = Array.new(2) { "QUEUE_#{source.id}" }
      source.line("#{there} = Queue.new; #{back} = Queue.new")
      helper = busy
      helping = "(#{name_of(helper)}; #{back} << 1) while #{there}.pop"
      method = source.define("help_#{source.id}", "Thread.new { #{helping} }")
      source.path(source.root, source.aside(source.block(method), QUEUE), helper)
      @preparations << source.aside(method, THREAD)
      [busy, timed('hand_off', "#{there} << 1; #{back}.pop", QUEUE)]
    end

    def threads
      method = timed('thread', 'Thread.new { spin(500) }.join', THREAD)
      source.path(source.root, source.block(method), @spin)
      [busy, method, busy]
    end

    def commands = [busy, timed('command', "system('true')", 'Kernel#system', 'Process::Status.wait'), busy]

    # The child's time is not the method's, so it is started from one that is not timed.
    def forks
      method = source.define("fork_#{source.id}", 'Process.wait(fork { exit! })')
      others = %w[Kernel#fork Process._fork Process.wait Kernel#exit!]
      source.aside(method, source.block(method), others)
      [busy, method, busy]
    end

    # The two together last for one sampling period of the thread's CPU clock.
    def in_step
      [0.25, 0].map do |phase|
        timed('in_step', "till = ((used / PERIOD - #{phase}).floor + 1 + #{phase}) * PERIOD; 1 while cpu < till",
              'Float#floor')
      end
    end

    def name_of(method) = method.label.delete_prefix('Object#')
  end
end
