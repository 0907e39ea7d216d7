# frozen_string_literal: true

require_relative 'test_helper'

class ForkTest < GemTest
  def test_a_child_is_sampled_and_its_exit_does_not_end_the_recording
    child = profile { in_child { Work.in_child }.tap { Work.in_block } }
    assert_equal({ 'Work.in_child' => child, 'Work.in_block' => Process.pid }, work_in)
  end

  def test_children_can_be_left_out
    profile(subprocesses: false) { in_child { Work.in_child }.tap { Work.in_block } }
    assert_equal ['Work.in_block'], work_in.keys
  end

  def test_waitall_waits_for_the_blocks_children_alone
    child, reaped = profile { [fork { exit!(0) }, Process.waitall.map(&:first)] }
    assert_equal [child], reaped
  end

  def test_a_child_has_a_recording_of_its_own
    child = profile(subprocesses: false) do
      in_child { exit!(1) if Stackbraid.running? || Stackbraid.stop }
      in_child { profile(output: 'child.braid') { Work.in_child } }.tap { Work.in_block }
    end
    assert_equal({ 'Work.in_child' => child }, work_in('child.braid'))
    assert_includes work_in, 'Work.in_block'
  end

  def test_a_child_that_leaves_the_block_does_not_end_the_recording
    child = profile { fork&.tap { |pid| Process.wait(pid) && Work.in_block } }
    exit!(0) unless child
    assert_includes work_in, 'Work.in_block'
  end

  def test_a_child_that_lives_on_does_not_hold_the_recording_open
    child = profile { fork { sleep }.tap { Work.in_block } }
    assert_equal [child], others_here.keys
    assert_includes work_in, 'Work.in_block'
  ensure
    Process.kill(:KILL, child) && Process.wait(child) if child
  end

  def test_a_daemon_ends_the_recording_that_it_began
    reader, writer = IO.pipe
    in_child do
      profile { Work.in_block && Process.daemon(true) }
      writer.syswrite('returned')
    end
    writer.close
    assert_equal 'returned', reader.read
    assert_includes work_in, 'Work.in_block'
    eventually { others_here.empty? }
  end

  private

  # Returns the child's pid, once it has succeeded.
  def in_child
    child = fork do
      yield
      exit!(0)
    end
    assert_predicate Process.wait2(child).last, :success?
    child
  end
end
