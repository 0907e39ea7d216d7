# frozen_string_literal: true

# How often `diff` is right about a puma cluster under load, with half of the runs beside a CPU hog.
# In the slow runs, a method of about 5 ms does five times the work. Each run has a server of its own.
#
#   ruby bench/diff.rb DIRECTORY [PAIRS]
#
# It makes three recordings of 15 s for each of 20 pairs, but for those that the directory has already.

require 'fileutils'
require 'socket'
require_relative 'support/profilers'

SECONDS = 15
# A client rests for up to so many seconds between its requests.
REST = Float(ENV.fetch('REST', 0.02))
STEPS = { 'equal' => 250_000, 'slow' => 1_250_000 }.freeze
PATHS = %w[/posts /orders/show /orders/show /orders/show /orders/stock /orders/stock].freeze
# Neighbours make a pair: quiet with quiet, busy with busy, and one of each.
HOGS = [false, false, true, true, false, true, true, false].freeze

def get(port, path)
  TCPSocket.open('127.0.0.1', port) do |socket|
    socket.write("GET #{path} HTTP/1.0\r\nHost: localhost\r\n\r\n")
    socket.read.include?('200 OK') or abort "#{path} failed"
  end
end

def beside(*command)
  pid = spawn(*command, %i[out err] => 'log')
  yield pid
ensure
  Process.kill(:TERM, pid) && Process.wait(pid)
end

def under_load(port)
  begin
    get(port, PATHS.first)
  rescue SystemCallError
    sleep(0.1) && retry
  end
  clients = PATHS.map { |path| Thread.new { loop { get(port, path) && sleep(rand(0.0..REST)) } } }
  sleep 1
  yield
ensure
  clients&.each(&:kill)
end

def record(kind, number)
  file = "#{kind}-#{number}.braid"
  return file if File.exist?(file)

  port = TCPServer.open('127.0.0.1', 0) { _1.addr[1] }
  puma = %W[puma --preload -w 2 -t 5:5 -b tcp://127.0.0.1:#{port} #{ROOT}/bench/shop.ru]
  beside({ 'PRICE_STEPS' => STEPS[kind].to_s }, *puma) do |pid|
    command = %W[#{Profilers::STACKBRAID} record --pid #{pid} -d #{SECONDS} -f none -o #{file}]
    hog = HOGS[number % HOGS.size] ? 'loop {}' : 'sleep'
    under_load(port) { beside(RbConfig.ruby, '-e', hog) { system(*command, err: File::NULL, exception: true) } }
  end
  file
end

# The names of the significant changes.
def changes(*files)
  functions = JSON.parse(IO.popen([Profilers::STACKBRAID, 'diff', '-f', 'json', *files], &:read))['functions']
  functions.select { _1['significant'] }.map { _1['name'] }
end

def rate(title, pairs) = puts("#{title}: #{pairs.count { yield changes(*_1) }} of #{pairs.size}")

FileUtils.mkdir_p(ARGV.fetch(0))
Dir.chdir(ARGV[0])
runs = Array.new(Integer(ARGV.fetch(1, 20))) do |pair|
  [record('equal', 2 * pair), record('equal', (2 * pair) + 1), record('slow', pair)]
end
equal = runs.flat_map { _1.first(2) }
rate('false alarms, independent pairs', runs.map { _1.first(2) }, &:any?)
rate('false alarms, all pairs', equal.combination(2).to_a, &:any?)
rate('slowed method first, independent pairs', runs.map { _1.values_at(0, 2) }) { _1.first == 'Pricing.total' }
rate('slowed method first, all pairs', equal.product(runs.map(&:last))) { _1.first == 'Pricing.total' }
