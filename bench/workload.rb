# frozen_string_literal: true

# A target that does the same work for ever. On USR1 it prints the time and how many rounds it has
# done; USR2 switches stackprof on or off.
#
#   workload.rb KIND

require 'stackprof'
require_relative '../crates/stackbraid/tests/fixtures/support'

# Counts rounds of one kind of work.
class Workload
  # About 100 control frames, with a C frame and a `vm_exec` for every third.
  def deep(depth = 32)
    depth.zero? ? repeat { count_to(2000) } : [1].each { deep(depth - 1) }
  end

  def crowded
    200.times { Thread.new { sleep } }
    deep
  end

  def switching
    there = Queue.new
    back = Queue.new
    Thread.new { loop { back << there.pop } }
    repeat { (there << 1) && back.pop }
  end

  def allocating = repeat { 200.times { Object.new } }

  def rails
    require_relative '../crates/stackbraid/tests/fixtures/rails/app'
    client = Rack::MockRequest.new(App)
    repeat { client.get('/posts') }
  end

  private

  def repeat
    rounds = 0
    trap('USR1') { puts "#{now} #{rounds}" }
    trap('USR2') { StackProf.stop ? StackProf.results : StackProf.start(mode: :wall, interval: 1000, raw: true) }
    puts 'ready'
    loop do
      yield
      rounds += 1
    end
  end
end

Workload.new.public_send(ARGV.fetch(0))
