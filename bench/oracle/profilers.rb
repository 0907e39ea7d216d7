# frozen_string_literal: true

require 'json'
require_relative '../support/profilers'
require_relative 'truth'

module Oracle
  # A stack that a profiler found, root first. A time that it does not measure is nil.
  Row = Struct.new(:frames, :samples, :cpu, :wall)

  # Each profiler has a `command` that runs a program under it, and then reads its `rows`. All work in
  # the current directory.
  class Stackbraid
    RATES = { 'ebpf' => 249, 'ptrace' => 99 }.freeze

    UNORDERED = '[order of Ruby and native frames unknown]'

    attr_reader :rate

    def initialize(backend, rate)
      @backend = backend
      @rate = rate || RATES.fetch(backend)
    end

    def style = { native: true, marks_blocks: true }

    def gives_seconds? = true

    def command(ruby, program)
      [Profilers::STACKBRAID, 'record', '-o', 'out.braid', '-f', 'none', '--backend', @backend, '--rate', rate.to_s,
       '--', *ruby, *program]
    end

    def rows
      report = IO.popen([Profilers::STACKBRAID, 'report', 'out.braid', '-f', 'json', '--no-recovered'], &:read)
      JSON.parse(report.force_encoding('UTF-8'))['stacks'].map do |row|
        Row.new(placed(row['frames']).filter_map { frame(_1) }, *row.values_at('samples', 'cpu_s', 'wall_s'))
      end
    end

    private

    # A stack that says so claims no place among Ruby's frames for its native ones.
    def placed(frames) = frames.drop(frames.index { _1['name'] == UNORDERED } || 0)

    # Of the native frames, only the plugins' are known from how the program is built.
    def frame(shown)
      file = shown['file'] && File.basename(shown['file'])
      # This view says in the name of a file's top level which file it is.
      name = shown['name'].sub(/\A<(?:top \(required\)|main)>\K .*/, '')
      line = shown['line'] unless shown['line_approximate']
      case shown['kind']
      when 'gap' then Frame.new
      when 'ruby', 'cfunc' then Frame.new(name, file, line)
      else Frame.new(name) if name.match?(/\Aplugin_\d+\z/)
      end
    end
  end

  # The peers count samples of one clock, and show only Ruby's frames. Their files and lines follow
  # rules of their own, so only their names are judged.
  class Peer
    attr_reader :rate

    def initialize(clock, rate)
      @clock = clock
      @rate = rate || 99
    end

    def style = { native: false, marks_blocks: false }

    def gives_seconds? = false

    private

    def row(frames, count) = Row.new(frames, count, (count if @clock == 'cpu'), (count if @clock == 'wall'))

    # Where Ruby 3.4 leaves out a class that has no name, they give its address.
    def frame(label) = Frame.new(label.sub(/#<.*>[#.]/, ''))
  end

  # Debian's package, so only for the system's Ruby.
  class Stackprof < Peer
    PRELUDE = <<~RUBY
      require 'stackprof'
      START = -> { StackProf.start(mode: :%<clock>s, raw: true, ignore_gc: true, interval: %<interval>d) }
      at_exit { StackProf.stop; File.binwrite("stackprof.\#{$$}", Marshal.dump(StackProf.results)) }
      Process.singleton_class.prepend(Module.new { def _fork = super.tap { (StackProf.stop; StackProf.results; START.()) if _1 == 0 } })
      START.()
    RUBY

    def command(ruby, program)
      File.write('prelude.rb', format(PRELUDE, clock: @clock, interval: 1_000_000 / rate))
      paths = Gem::Specification.find_by_name('stackprof').full_require_paths
      [*ruby, *paths.map { "-I#{_1}" }, '-r./prelude', *program]
    end

    def rows
      Dir['stackprof.*'].flat_map do |path|
        frames, raw = Marshal.load(File.binread(path)).values_at(:frames, :raw) # rubocop:disable Security/MarshalLoad
        stacks(raw || []).map { |ids, count| row(shown(frames.values_at(*ids)), count) }
      end
    end

    private

    # Each is its length, its frames' ids and its count.
    def stacks(raw) = Hash.new(0).tap { _1[raw.shift(raw.shift)] += raw.shift while raw.any? }

    # Before Ruby 3.3 the main thread's empty first frame is shown too, as a second `<main>`.
    def shown(frames)
      frames = frames.drop(1) if frames.first(2).map { _1[:name] } == ['<main>'] * 2
      frames.take_while { !_1[:file].end_with?('prelude.rb') }.map { frame(utf8(_1[:name])) }
    end

    def utf8(text) = text.encode('UTF-8', invalid: :replace, undef: :replace)
  end

  # It pauses the process for each sample, as it does by default.
  class Rbspy < Peer
    # With `--on-cpu` it does not notice the program's end.
    def command(ruby, program)
      on_cpu = ['--on-cpu', '--duration', (Float(program[1]).ceil + 1).to_s] if @clock == 'cpu'
      [Profilers::RBSPY, 'record', '--silent', '--subprocesses', '--rate', rate.to_s, *on_cpu,
       '--raw-file', 'rbspy.gz', '--format', 'collapsed', '--file', 'rbspy.txt', '--', *ruby, *program]
    end

    def rows
      File.read('rbspy.txt', encoding: 'UTF-8').scrub.lines.map do |line|
        stack, _, count = line.rpartition(' ')
        row(stack.split(';').map { parse(_1) }, Integer(count))
      end
    end

    private

    def parse(text)
      label = text.rpartition(' - ').first
      label.start_with?('(unknown)') ? Frame.new : frame(label.delete_suffix(' [c function]'))
    end
  end

  # Ruby's own `caller_locations` at each call, which checks the oracle itself. It needs Ruby 3.4.
  class Caller < Peer
    PRELUDE = <<~RUBY
      seen = {}
      trace = TracePoint.trace(:call, :b_call) { seen[caller_locations(1).reverse.map { [_1.label, _1.path, _1.lineno] }] = 1 }
      at_exit { trace.disable; File.binwrite("caller.\#{$$}", Marshal.dump(seen.keys)) }
    RUBY

    def style = { native: false, marks_blocks: true }

    def command(ruby, program) = File.write('prelude.rb', PRELUDE) && [*ruby, '-r./prelude', *program]

    def rows
      stacks = Dir['caller.*'].flat_map { Marshal.load(File.binread(_1)) } # rubocop:disable Security/MarshalLoad
      stacks.map do |stack|
        row(stack.map { |label, path, line| Frame.new(label.encode('UTF-8'), File.basename(path), line) }, 1)
      end
    end
  end

  PROFILERS = {
    'ebpf' => [Stackbraid, 'ebpf'], 'ptrace' => [Stackbraid, 'ptrace'], 'caller' => [Caller, nil],
    'stackprof-cpu' => [Stackprof, 'cpu'], 'stackprof-wall' => [Stackprof, 'wall'],
    'rbspy-cpu' => [Rbspy, 'cpu'], 'rbspy-wall' => [Rbspy, 'wall']
  }.freeze
end
