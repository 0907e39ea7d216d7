# frozen_string_literal: true

require 'etc'
require_relative 'judge'
require_relative 'profilers'
require_relative 'rubies'

module Oracle
  # One program, run under one profiler in the current directory, and judged.
  class Trial
    CLOCKS = %i[cpu wall].freeze
    # A run that takes this many seconds too long has hung.
    GRACE = 20
    # A stack that has none of these is of the start-up, the end, or another program.
    GENERATED = /(?:\A|#| )(?:worker_\d+|help_\d+|churn_\d+|spin)\z/

    def initialize(program, ruby, profiler)
      @program = program
      @ruby = ruby
      @profiler = profiler
    end

    def run(seconds, loaded:)
      @program.write('.')
      command = @profiler.command(@ruby.command, [Source::MAIN, seconds.to_s, (1.0 / @profiler.rate).to_s])
      beside_hogs(loaded ? Etc.nprocessors : 0) do
        finished = system('timeout', '--signal=KILL', (seconds + GRACE).to_s, *command, out: 'out.txt', err: 'err.txt')
        raise "#{command.join(' ')}: #{Process.last_status}\n#{File.read('err.txt')}" unless finished
      end
    end

    # The samples, the count of each verdict, the faulty stacks, and each clock's largest error.
    def result
      rows = within(@profiler.rows, GENERATED)
      { samples: rows.sum(&:samples), **names(rows), **CLOCKS.to_h { [_1, largest_error(rows, _1)] } }
    end

    private

    def beside_hogs(count)
      hogs = Array.new(count) { spawn('sh', '-c', "while kill -0 #{Process.pid}; do :; done") }
      yield
    ensure
      hogs&.each { Process.kill(:KILL, _1) && Process.wait(_1) }
    end

    def names(rows)
      judge = Judge.new(@program.source.root, **@profiler.style)
      result = { whole: 0, faults: [], **Judge::VERDICTS.to_h { [_1, 0] } }
      rows.group_by(&:frames).each do |frames, alike|
        count(result, frames, judge.verdicts(frames), alike.sum(&:samples))
      end
      result
    end

    # A wait has no samples, and its frames count once.
    def count(result, frames, verdicts, samples)
      verdicts.each { result[_1] += [samples, 1].max }
      result[:whole] += samples if verdicts.all?(:right)
      return unless verdicts.intersect?(%i[wrong missing])

      shown = frames.each
      lines = verdicts.map { _1 == :missing ? 'MISSING' : "#{'WRONG ' if _1 == :wrong}#{shown.next}" }
      result[:faults] << "#{samples} × #{lines.join(' > ')}"
    end

    # In points: of the program's CPU time, or of the wall time of all its timed methods.
    def largest_error(rows, clock)
      return if rows.empty? || !rows.first[clock]

      truths = truth(clock)
      method, found = found(rows, clock, truths).max_by { |name, seconds| (seconds - truths[name]).abs }
      error(method, found, truths)
    end

    def error(method, found, truths)
      { points: 100 * (found - truths[method]).abs / truths.values.sum, method:, found:, truth: truths[method] }
    end

    def within(rows, label) = rows.select { |row| row.frames.any? { _1.label&.match?(label) } }

    def truth(clock)
      lines = File.read('out.txt').scan(/^time (\S+) (\S+) (\S+)$/)
      lines.to_h { |name, *times| [name, Float(times[CLOCKS.index(clock)])] }
    end

    # A count of samples is scaled so that its total is right.
    def found(rows, clock, truth)
      sums = truth.keys.to_h { |name| [name, within(rows, /\A(?:Object#)?#{name}\z/).sum(0.0, &clock)] }
      @profiler.gives_seconds? ? sums : sums.transform_values { _1 * truth.values.sum / [sums.values.sum, 1].max }
    end
  end
end
