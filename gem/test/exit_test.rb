# frozen_string_literal: true

require_relative 'test_helper'

class ExitTest < GemTest
  START = 'Stackbraid.start(output: "out.braid", format: :none, quiet: true)'
  WORK = 'module Work; def self.in_block = 5_000_000.times { nil }; end; Work.in_block'

  def test_a_recording_that_is_never_stopped_lasts_through_at_exit
    output, errors, status = ruby("at_exit { #{WORK} }; #{START}; exit 3")
    assert_equal ['', '', 3], [output, errors, status.exitstatus]
    assert_includes work_in, 'Work.in_block'
  end

  def test_the_recorder_ends_when_ruby_is_killed_and_leaves_a_child
    output, = ruby("#{START}; #{WORK}; $stdout.syswrite(fork { [$stdout, $stderr].each " \
                   '{ _1.reopen(File::NULL, "w") }; sleep }); Process.kill(:KILL, $$)')
    eventually { others_here.keys == [output.to_i] }
    assert_includes work_in, 'Work.in_block'
  ensure
    Process.kill(:KILL, Integer(output))
    eventually { others_here.empty? }
  end

  def test_the_recorder_ends_at_exec
    ruby("#{START}; #{WORK}; exec('true')")
    eventually { others_here.empty? }
    assert_includes work_in, 'Work.in_block'
  end

  def test_signal_handlers_can_start_and_stop
    _, errors, = ruby(<<~RUBY)
      trap('USR1') { #{START} }
      trap('USR2') { Stackbraid.stop }
      Process.kill(:USR1, $$)
      #{WORK}
      Process.kill(:USR2, $$)
      abort 'still running' if Stackbraid.running?
    RUBY
    assert_empty errors
    assert_includes work_in, 'Work.in_block'
  end

  def test_works_where_children_and_term_are_ignored
    _, errors, = ruby("%w[CHLD TERM].each { trap(_1, 'IGNORE') }; #{START}; #{WORK}; Stackbraid.stop")
    assert_empty errors
    assert_includes work_in, 'Work.in_block'
  end
end
