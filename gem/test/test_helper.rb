# frozen_string_literal: true

require 'json'
require 'minitest/autorun'
require 'open3'
require 'stackbraid'
require 'tmpdir'

# Work whose name can be looked for in a profile.
module Work
  # An emulated machine needs more.
  SECONDS = Float(ENV.fetch('WORK_SECONDS', 0.2))

  module_function

  def spin(seconds = SECONDS)
    finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
    1000.times { nil } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
    seconds
  end

  def before_block = spin
  def in_block = spin
  def after_block = spin
  def in_child = spin
  def in_request = spin
  def in_body = spin
  def in_bystander = spin
end

# Each test runs in a directory of its own, and must leave no process there.
class GemTest < Minitest::Test
  LIBRARY = ["-I#{File.expand_path('../lib', __dir__)}", '-rstackbraid'].freeze

  def setup
    @outside = Dir.pwd
    Dir.chdir(@directory = File.realpath(Dir.mktmpdir))
  end

  def teardown
    refute_predicate Stackbraid, :running?
    assert_empty others_here
    assert_raises(Errno::ECHILD) { Process.wait(-1, Process::WNOHANG) }
  ensure
    Stackbraid.stop
    Dir.chdir(@outside)
    FileUtils.remove_entry(@directory)
  end

  private

  # The pids and names of the live processes that were started in the test's directory.
  def others_here
    (Dir.children('/proc').grep(/\A\d+\z/).map(&:to_i) - [Process.pid]).filter_map do |pid|
      [pid, File.read("/proc/#{pid}/comm").chomp] if File.readlink("/proc/#{pid}/cwd") == @directory
    rescue SystemCallError
      nil
    end.to_h
  end

  def profile(**options, &) = Stackbraid.profile(output: 'out.braid', format: :none, quiet: true, **options, &)

  def start(**options) = Stackbraid.start(output: 'out.braid', format: :none, quiet: true, **options)

  def report(path = 'out.braid')
    json, messages, status = Open3.capture3(Stackbraid.executable, 'report', path, '--format=json')
    assert_predicate status, :success?, messages
    JSON.parse(json)
  end

  # Each `Work` method in a whole recording, with the pid that ran it.
  def work_in(path = 'out.braid')
    recorded = report(path)
    refute_nil recorded['end_reason'], 'the recording was cut short'
    pairs = recorded['stacks'].flat_map { |row| row['frames'].map { |frame| [frame['name'], row['pid']] } }
    pairs.to_h.select { |name, _| name.match?(/\AWork\.(?!spin)/) }
  end

  # Runs a script in another Ruby, and returns its standard output and error, and its status.
  def ruby(script, env = {}) = Open3.capture3(env, RbConfig.ruby, '-w', *LIBRARY, '-e', script)

  def eventually
    600.times { yield ? (return pass) : sleep(0.05) }
    flunk 'it did not happen within 30 seconds'
  end
end
