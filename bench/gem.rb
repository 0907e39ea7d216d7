# frozen_string_literal: true

# Measures the time that `Stackbraid.profile` adds to a block: before it, after it, and in all.
#
#   cargo build --release && ruby bench/gem.rb

ENV['STACKBRAID_EXECUTABLE'] ||= File.expand_path('../target/release/stackbraid', __dir__)

require 'json'
require 'tmpdir'
require 'zlib'
require_relative '../gem/lib/stackbraid'

RUNS = Integer(ENV.fetch('RUNS', 21))
BLOCK_SECONDS = 0.2
CASES = {
  'the defaults' => {},
  'no report' => { format: :none },
  'ptrace' => { backend: :ptrace }
}.freeze

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

# Ruby, C extensions and the collector, so that there are frames of each kind to name.
def work
  finish = now + BLOCK_SECONDS
  Zlib.deflate(JSON.generate(Array.new(200) { |id| { id:, name: "item #{id}" } })) while now < finish
end

def added_seconds(options)
  called = now
  began, ended = Stackbraid.profile(output: 'out.braid', quiet: true, **options) { [now, work.then { now }] }
  returned = now
  [began - called, returned - ended, returned - called - (ended - began)]
end

Dir.mktmpdir do |directory|
  Dir.chdir(directory)
  CASES.each do |name, options|
    times = Array.new(RUNS) { added_seconds(options).map { |seconds| seconds * 1000 } }.transpose.map(&:sort)
    before, after, all = times.map { |sorted| sorted[RUNS / 2] }
    puts format('%<name>-13s adds %<all>3.0f ms (%<before>.0f before, %<after>.0f after); at worst %<worst>.0f ms',
                name:, all:, before:, after:, worst: times.last.last)
  end
end
