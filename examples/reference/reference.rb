# frozen_string_literal: true

# Ruby calls C, which calls Ruby, twice over. Build the extension first:
#   ruby extconf.rb && make && stackbraid record -- ruby -I. reference.rb

require 'foo'

def do_something
  total = 0
  total += 1 while total < 100_000
end

1000.times { foo { foo { do_something } } }
