# frozen_string_literal: true

# Shows the memory of two flight recorders of a puma cluster, which reloads code and restarts a worker
# each minute. The first is asked to write once a minute, and the second pushes to a failing receiver.
#
#   cargo build --release && ruby bench/flight.rb [MINUTES]

require 'socket'
require 'tmpdir'
require_relative 'support/figures'
require_relative 'support/profilers'
require_relative 'support/puma'

STACKBRAID = Profilers::STACKBRAID
MINUTES = Integer(ARGV.fetch(0, 10))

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

def watch(puma, recorders)
  puts 'minute  MB: --keep-last  with --push'
  (1..MINUTES).each do |minute|
    finish = Time.now + 60
    puma.get && sleep(0.1) while Time.now < finish
    flight, push = recorders.map { megabytes(_1, 'VmRSS') }
    puts format('%<minute>6d %<flight>16.1f %<push>12.1f', minute:, flight:, push:)
    Process.kill(:USR1, recorders[0])
    puma.restart_worker
  end
end

$stdout.sync = true
Dir.mktmpdir do |directory|
  Dir.chdir(directory)
  ReloadingPuma.run do |puma|
    recorders = [record(puma.pid, 'flight', '--keep-last', '60s'),
                 record(puma.pid, 'push', '--keep-last', '60s', '--push', failing_receiver)]
    watch(puma, recorders)
  ensure
    recorders&.each { |pid| Process.kill(:KILL, pid) }
  end
end
