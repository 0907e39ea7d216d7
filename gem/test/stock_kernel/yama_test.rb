# frozen_string_literal: true

require_relative '../test_helper'

# scripts/test-stock-kernel runs this, on a kernel that has Yama.
class YamaTest < GemTest
  def setup
    super
    assert_equal "1\n", File.read('/proc/sys/kernel/yama/ptrace_scope')
    refute_equal 0, Process.euid
  end

  def test_the_process_is_open_to_its_recorder_and_to_no_other
    assert_closed
    assert_silent { profile { assert_closed.then { Work.in_block } } }
    assert_closed
    assert_equal({ 'Work.in_block' => Process.pid }, work_in)
  end

  def test_a_command_stays_closed_and_the_recording_goes_on
    script = 'module Work; def self.in_child = sleep(1); end; Work.in_child'
    profile { system('/usr/bin/ruby', '--disable-gems', '-e', script, exception: true) && Work.in_block }
    assert_equal({ 'Work.in_block' => Process.pid }, work_in)
  end

  private

  def assert_closed
    output, = Open3.capture2e(Stackbraid.executable, 'snapshot', "--pid=#{Process.pid}")
    assert_includes output, "no permission to read process #{Process.pid}"
  end
end
