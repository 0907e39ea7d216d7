# frozen_string_literal: true

# Shows the memory of three recorders of the Rails load: a flight recorder that is asked to write once
# a minute, one that also pushes to a failing receiver, and a plain one as the control. The last column
# is what the plain recording grew by in that minute. docs/continuous-profiling.md has the result.
#
#   cargo build --release && ruby bench/flight.rb [MINUTES]

require 'socket'
require 'tmpdir'
require_relative 'support/figures'
require_relative 'support/profilers'

STACKBRAID = Profilers::STACKBRAID
MINUTES = Integer(ARGV.fetch(0, 10))

def bytes_and_samples(file)
  [File.size(file), Integer(IO.popen([STACKBRAID, 'report', file], err: File::NULL, &:read)[/^(\d+) samples/, 1])]
end

def record(target, name, *options)
  spawn({ 'no_proxy' => '*' }, STACKBRAID, 'record', '--pid', target.to_s, '-f', 'none', '-o', "#{name}.braid",
        *options, err: "#{name}.log")
end

# A receiver that fails every request. Returns its URL.
def failing_receiver
  server = TCPServer.new('127.0.0.1', 0)
  Thread.new do
    while (client = server.accept)
      client.read(Integer(client.gets("\r\n\r\n")[/content-length: (\d+)/i, 1]))
      client.write("HTTP/1.1 500 Failing\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
      client.close
    end
  end
  "http://127.0.0.1:#{server.addr[1]}"
end

def watch(recorders)
  puts 'minute  MB: --keep-last  with --push   plain  bytes a sample'
  (1..MINUTES).reduce([0, 0]) do |(bytes, count), minute|
    sleep 60
    Process.kill(:USR1, recorders[0])
    now = bytes_and_samples('plain.braid')
    print_row(minute, recorders, (now[0] - bytes).fdiv(now[1] - count))
    now
  end
end

def print_row(minute, recorders, size)
  flight, push, plain = recorders.map { |pid| megabytes(pid, 'VmRSS') }
  puts format('%<minute>6d %<flight>16.1f %<push>12.1f %<plain>7.1f %<size>15.1f',
              minute:, flight:, push:, plain:, size:)
end

$stdout.sync = true
Dir.mktmpdir do |directory|
  Dir.chdir(directory)
  Target.run('rails') do |target|
    recorders = [record(target.pid, 'flight', '--keep-last', '60s'),
                 record(target.pid, 'push', '--keep-last', '60s', '--push', failing_receiver),
                 record(target.pid, 'plain')]
    watch(recorders)
  ensure
    recorders&.each { |pid| Process.kill(:KILL, pid) }
  end
end
