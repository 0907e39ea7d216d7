# frozen_string_literal: true

# The Rails app, behind code that is thrown away and compiled anew every few requests. The depth of
# `nest` says which generation a stack belongs to, whatever its frames are called.

require_relative '../../crates/stackbraid/tests/fixtures/rails/app'

def nest(depth, &) = depth.zero? ? yield : nest(depth - 1, &)

def generation(number)
  source = "def outer_#{number} = inner_#{number}; def inner_#{number} = count_to(100_000)"
  Class.new.tap { _1.class_eval(source, "generation_#{number}.rb") }.new
end

lock = Mutex.new
requests = 0
code = nil

run(lambda do |request|
  number, current = lock.synchronize do
    code = [requests / 5, generation(requests / 5)] if (requests % 5).zero?
    GC.compact if ((requests += 1) % 100).zero?
    code
  end
  nest(number % 11) { current.public_send("outer_#{number}") }
  App.call(request)
end)
