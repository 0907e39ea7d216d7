# frozen_string_literal: true

require 'net/http'

# A puma cluster of the Rails app, which reloads code and compacts its heaps.
class ReloadingPuma
  attr_reader :pid

  def self.run
    puma = new
    yield puma
  ensure
    Process.kill(:KILL, -puma.pid) if puma
  end

  def initialize
    @port = TCPServer.open('127.0.0.1', 0) { _1.addr[1] }
    @pid = spawn(RbConfig.ruby, '-W0', '/usr/bin/puma', *%W[-q --preload -w 2 -t 2 -b tcp://127.0.0.1:#{@port}],
                 "#{__dir__}/reloading.ru", out: 'puma.log', err: :out, pgroup: true)
    600.times.any? { get == '200' || !sleep(0.2) } or abort File.read('puma.log')
  end

  # The status of one request, or the name of its error.
  def get
    Net::HTTP.get_response('127.0.0.1', '/posts', @port).code
  rescue SystemCallError, IOError => e
    e.class.name
  end

  def restart_worker = Process.kill(:TERM, Integer(File.read("/proc/#{pid}/task/#{pid}/children").split.sample))
end
