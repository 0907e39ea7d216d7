# frozen_string_literal: true

require_relative 'loading'
require_relative 'tasks'

module Oracle
  # A Ruby program that a seed determines, with every stack that it can have. Its workers are the main
  # thread, and maybe a thread and a fork. It takes its length and the sampling period in seconds, and
  # prints the CPU and wall time of each timed method. It needs no standard library.
  class Program
    include Classes
    include Loading
    include Tasks

    CHURN = Classes::KINDS + Loading::KINDS
    KINDS = [*CHURN, *Tasks::KINDS, :compaction, :thread_worker, :fork_worker].freeze
    COLLECTING = %w[Kernel#rand GC.start GC.compact].freeze

    attr_reader :source

    def initialize(seed, kinds)
      @random = Random.new(seed)
      @kinds = kinds
      @source = Source.new
      prelude
      workers
    end

    def write(directory) = source.files.each { |name, text| File.binwrite("#{directory}/#{name}", text) }

    private

    attr_reader :random

    def pick(choices) = choices.sample(random:)

    def sometimes?(kind) = @kinds.include?(kind) && random.rand(3).zero?

    def prelude
      source.line('SECONDS = Float(ARGV[0]); PERIOD = Float(ARGV[1]); CPU = Hash.new(0.0); WALL = Hash.new(0.0)')
      source.line("require './plugins.so'") if @kinds.include?(:plugin)
      source.line("#{Loading::NAMES.keys}.each { Encoding.find(_1) }") if @kinds.include?(:encoded)
      @clocks = { now: 'MONOTONIC', cpu: 'THREAD_CPUTIME_ID' }.map do |name, clock|
        source.path(source.define(name, "Process.clock_gettime(Process::CLOCK_#{clock})"), 'Process.clock_gettime')
      end
      @spin = source.aside(Node.new('Object#spin', Source::MAIN, source.line('def spin(n) = (n -= 1 while 0 < n)')))
      shared_definitions
    end

    def workers
      forked, threaded = %i[fork_worker thread_worker].map { worker if sometimes?(_1) }
      own = worker
      source.line(%(def report = CPU.each { |name, cpu| $stdout.syswrite("time \#{name} \#{cpu} \#{WALL[name]}\\n") }))
      start_fork(forked) if forked
      start_thread(threaded) if threaded
      source.line("#{name_of(own)}; #{'thread.join; ' if threaded}report; Process.waitall")
      source.path(source.root, source.beside('<main>'), own)
    end

    def start_fork(method)
      source.line("fork { #{name_of(method)}; report }")
      source.path(source.root, source.beside('<main>'), 'Kernel#fork', source.beside('block in <main>'), method)
    end

    def start_thread(method)
      source.line("thread = Thread.new { #{name_of(method)} }")
      source.path(source.root, source.beside('block in <main>'), method)
    end

    def worker
      @worker = "worker_#{source.id}"
      @preparations = []
      steps = Array.new((@kinds & CHURN).empty? ? 0 : random.rand(1..2)) { churn }
      steps += (@kinds & Tasks::KINDS).sample(random.rand(1..2), random:).flat_map { send(_1) }
      before, each_time = [@preparations, steps].map { |methods| methods.map { "#{name_of(_1)}; " }.join }
      method = source.define(@worker, "#{before}till = now + SECONDS; (#{each_time}) while now < till")
      method.callees.push(*@preparations, *steps, *@clocks)
      source.aside(method)
    end

    # A timed method that runs some of its chains, and now and then the collector.
    def churn
      chains = Array.new(12) { chain }
      branches = chains.each_with_index.map { |(name), index| "when #{index} then #{name}; " }.join
      collections = ["GC.start(full_mark: false) if rand(#{pick([3, 10, 50])}) == 0", 'GC.start if rand(300) == 0']
      collections << 'GC.compact if rand(400) == 0' if sometimes?(:compaction)
      body = "i = 0; (case rand(#{chains.size}) #{branches}end; #{collections.join('; ')}) while (i += 1) < 5"
      timed('churn', body, COLLECTING, 'Integer#===').tap { _1.callees.concat(chains.map(&:last)) }
    end

    # Each link has one caller, so a frame's callers say what it must be.
    def chain
      (1..random.rand(1..4)).reduce(["spin(#{pick([3000, 10_000, 30_000])})", @spin]) do |(call, callee), _|
        kind = pick(@kinds & CHURN)
        name = "#{kind}_#{source.id}"
        [name, send(kind, name, call, callee)]
      end
    end
  end
end
