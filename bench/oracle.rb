#!/usr/bin/env ruby
# frozen_string_literal: true

# Profiles generated programs whose stacks and times are known, and judges every frame and each method's time.

require 'optparse'
require 'tmpdir'
require_relative 'oracle/trial'

options = { seed: 1, programs: 1, samples: 0, seconds: 3.0, profilers: %w[ebpf ptrace], rubies: %w[system],
            load: %w[quiet], only: Oracle::Program::KINDS.map(&:to_s), without: [], check: %w[names] }
OptionParser.new do |parser|
  parser.on('--seed N', Integer, "The first program's seed; each next one has the next")
  parser.on('--programs N', Integer, 'Run at least this many programs')
  parser.on('--samples N', Integer, 'Go on until this many samples have been judged')
  parser.on('--seconds S', Float, 'How long each program runs')
  parser.on('--rate HZ', Integer, "In place of the profiler's default")
  parser.on('--profilers LIST', Array, "Each runs every program: #{Oracle::PROFILERS.keys.join(', ')}")
  parser.on('--rubies LIST', Array, 'They take turns: all, or such as system,conda-3.4.8+yjit')
  parser.on('--load LIST', Array, 'Each program runs with each: quiet, loaded (a busy loop for each CPU)')
  parser.on('--only LIST', Array, "What programs are made of: #{Oracle::Program::KINDS.join(', ')}")
  parser.on('--without LIST', Array, 'What they are not made of')
  parser.on('--check LIST', Array, 'Fail on: names (a wrong or missing frame), cpu, wall (an error over 3 points)')
  parser.on('--results FILE', 'Append the results as JSON lines, and sum all that it holds')
  parser.on('--keep DIRECTORY', 'Leave the programs and recordings here')
end.parse!(into: options)

def error_text(error)
  error ? format('%<points>.1f (%<method>s %<found>.2f s, truly %<truth>.2f)', error) : '-'
end

def describe(result)
  counts = [:samples, :whole, *Oracle::Judge::VERDICTS].map { "#{result[_1]} #{_1}" }.join(', ')
  "#{result[:name]}: #{counts}; error in points: CPU #{error_text(result[:cpu])}, wall #{error_text(result[:wall])}"
end

def total(name, results)
  sums = [:samples, :whole, *Oracle::Judge::VERDICTS].to_h { |key| [key, results.sum { _1[key] }] }
  errors = Oracle::Trial::CLOCKS.to_h { |clock| [clock, results.filter_map { _1[clock] }.max_by { _1[:points] }] }
  { name:, **sums, **errors }
end

def prepare(seed, ruby, profiler, options)
  kinds = ruby.kinds & (options[:only] - options[:without]).map(&:to_sym)
  ruby.provide_plugins('.', "#{options[:keep]}/plugins") if kinds.include?(:plugin)
  kind, variant = Oracle::PROFILERS.fetch(profiler)
  Oracle::Trial.new(Oracle::Program.new(seed, kinds), ruby, kind.new(variant, options[:rate]))
end

def try(seed, ruby, profiler, load, options)
  name = "seed #{seed} #{ruby.name} #{profiler} #{load}"
  Dir.chdir(FileUtils.mkdir_p(FileUtils.rm_rf("#{options[:keep]}/#{name.tr(' ', '-')}")).first) do
    trial = prepare(seed, ruby, profiler, options)
    trial.run(options[:seconds], loaded: load == 'loaded')
    { name:, profiler:, **trial.result }
  end
end

unknown = options[:only] + options[:without] - Oracle::Program::KINDS.map(&:to_s)
abort "no such kind: #{unknown.join(', ')}" if unknown.any?
$stdout.sync = true
rubies = options[:rubies] == %w[all] ? Oracle::Ruby.all : options[:rubies].map { Oracle::Ruby.new(_1) }
results = []
Dir.mktmpdir do |scratch|
  options[:keep] = File.expand_path(options[:keep] || scratch)
  (options[:seed]..).each_with_index do |seed, index|
    break if index >= options[:programs] && results.sum { _1[:samples] } >= options[:samples]

    options[:profilers].product(options[:load]) do |profiler, load|
      results << (result = try(seed, rubies[seed % rubies.size], profiler, load, options))
      puts describe(result), result[:faults].max_by(5, &:to_i).map { "    #{_1}" }
      File.write(options[:results], "#{JSON.generate(result)}\n", mode: 'a') if options[:results]
    end
  end
end

all = options[:results] ? File.readlines(options[:results]).map { JSON.parse(_1, symbolize_names: true) } : results
puts(nil, all.group_by { _1[:profiler] }.map { describe(total(*_1)) })
sum = total('all', results)
abort 'no sample was judged' if sum[:samples].zero?
wrong = { 'names' => (sum[:wrong] + sum[:missing]).positive?,
          **%w[cpu wall].to_h { [_1, sum.dig(_1.to_sym, :points).to_f > 3] } }
options[:check].each { abort "the check of #{_1} failed" if wrong.fetch(_1) }
