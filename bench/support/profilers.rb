# frozen_string_literal: true

require_relative 'target'

# A job in the background inherits INT as ignored, and so would the profilers, which it must end.
trap('INT', 'DEFAULT')

# Each profiler is a lambda that runs a block while it watches a target, and gives the block its pid.
module Profilers
  STACKBRAID = ENV.fetch('STACKBRAID', "#{ROOT}/target/release/stackbraid")
  RBSPY = "#{CACHE}/rbspy/bin/rbspy".freeze

  module_function

  def nothing = ->(_target, &block) { block.call }

  def record(*options) = beside { [STACKBRAID, 'record', '-o', 'out.braid', '-f', 'none', *options, '--pid', _1] }

  def ebpf(rate) = record('--backend', 'ebpf', '--rate', rate.to_s)

  def ptrace(rate) = record('--backend', 'ptrace', '--rate', rate.to_s)

  def gc_events = beside(out: 'out.braid') { [STACKBRAID, 'gc', '--events', '--pid', _1] }

  def floor(rate)
    system('cc', '-O2', '-o', 'floor', "#{ROOT}/bench/floor.c", exception: true)
    beside(out: 'out.braid') { ['./floor', _1, rate.to_s] }
  end

  def rbspy(rate)
    files = %w[--raw-file rbspy.gz --file rbspy.txt --format summary]
    beside(sign: 'rbspy.gz') { [RBSPY, 'record', '--silent', '--rate', rate.to_s, *files, '--pid', _1] }
  end

  # A gem's timer counts wall time, of which a fork runs for half. Ours counts CPU time.
  def inside(gem, rate)
    lambda do |target, &block|
      File.write('peer', "#{gem} #{2_000_000 / rate}")
      Process.kill(:USR2, target.pid)
      block.call.tap { Process.kill(:USR2, target.pid) }
    end
  end

  # `sign` is a file that the profiler writes to once it is attached.
  def beside(sign: 'out.braid', out: 'log', &command)
    lambda do |target, &block|
      File.write(sign, '')
      profiler = spawn(*command.call(target.pid.to_s), out:, err: 'log')
      sleep 0.005 while File.empty?(sign) && (!Process.wait(profiler, Process::WNOHANG) || abort(File.read('log')))
      block.call(profiler).tap { Process.kill(:INT, profiler) && Process.wait(profiler) }
    end
  end
end
