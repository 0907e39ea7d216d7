# frozen_string_literal: true

require 'pathname'
require 'timeout'
require_relative 'test_helper'

class BlockTest < GemTest
  def test_returns_the_value_and_records_the_block_alone
    Work.before_block
    value = profile { Work.in_block.then { :value } }
    Work.after_block
    assert_equal :value, value
    assert_equal({ 'Work.in_block' => Process.pid }, work_in)
  end

  def test_sampling_has_begun_before_the_block
    profile { Work.spin(0.05) }
    assert_operator report['duration_s'], :>=, 0.05
    assert_operator report['stacks'].sum { |row| row['cpu_s'] }, :>=, 0.03
  end

  def test_the_recording_is_whole_when_the_block_raises
    error = Interrupt.new('mine')
    assert_same error, assert_raises(Interrupt) { profile { Work.in_block.then { raise error } } }
    assert_includes work_in, 'Work.in_block'
  end

  def test_the_recording_is_whole_when_the_block_throws
    assert_equal 7, catch(:out) { profile { Work.in_block.then { throw :out, 7 } } }
    assert_includes work_in, 'Work.in_block'
  end

  def test_stop_names_the_files_even_after_a_change_of_directory
    Stackbraid.start(output: Pathname('-my $(profile) é.braid'), quiet: true)
    result = Dir.chdir('/') { Work.in_block.then { Stackbraid.stop } }
    assert_equal %w[braid html].map { |ending| "#{@directory}/-my $(profile) é.#{ending}" },
                 [result.recording, result.report]
    assert_includes File.read(result.report, encoding: 'UTF-8'), '<html'
    assert_includes work_in(result.recording), 'Work.in_block'
  end

  def test_stop_ends_what_start_began_and_nothing_else
    start
    assert_predicate Stackbraid, :running?
    assert_includes Stackbraid.stop.summary, 'samples'
    assert_nil Stackbraid.stop
  end

  def test_prints_the_summary_unless_it_is_quiet
    assert_output('', /\A(?!.*Ctrl-C).*Recording: stackbraid-.*\.braid/m) { Stackbraid.profile { Work.in_block } }
    assert_silent { profile { Work.in_block } }
  end

  def test_options_are_the_flags_of_record
    profile(rate: 333, clock: :cpu, backend: 'ptrace', debug_dir: ['.', '/'], allocations: false) { Work.in_block }
    assert_equal [333, 'cpu', 'ptrace'], report.values_at('rate_hz', 'clock', 'backend')
  end

  def test_the_block_outlives_a_duration
    assert_equal(:done, profile(duration: 0.1) { eventually { !others_here.value?('stackbraid') } && :done })
    assert_equal 'the duration was over', report['end_reason']
  end

  def test_a_wrong_option_is_refused_before_the_block
    assert_raises(ArgumentError) { profile(rat: 5) { flunk } }
    assert_raises(ArgumentError) { profile(rate: 'fast') { flunk } }
    assert_raises(ArgumentError) { Stackbraid.profile }
    assert_empty Dir.children('.')
  end

  def test_a_failure_to_start_has_the_programs_message
    error = assert_raises(Stackbraid::Error) { profile(output: 'missing/out.braid') { flunk } }
    assert_match(%r{\Acan't write missing/out.braid: No such file}, error.message)
  end

  def test_a_missing_program_is_named
    _, errors, = ruby('Stackbraid.start', 'STACKBRAID_EXECUTABLE' => '/nowhere')
    assert_includes errors, 'there is no program at /nowhere'
  end

  def test_a_second_recording_is_refused_and_spares_the_first
    profile do
      assert_raises(Stackbraid::BusyError) { profile(output: 'inner.braid') { flunk } }
      Work.in_block
    end
    assert_includes work_in, 'Work.in_block'
  end

  def test_a_killed_recorder_is_an_error_that_hides_no_other
    kill = -> { Process.kill(:KILL, others_here.key('stackbraid')) }
    assert_match(/status 137/, assert_raises(Stackbraid::Error) { profile(keep_last: 60, &kill) }.message)
    assert_output('', /status 137/) { assert_raises(KeyError) { profile { kill.call && raise(KeyError) } } }
  end

  def test_a_timeout_at_any_moment_leaves_nothing_running
    [0.001, 0.004, 0.016, 0.064, 0.256].each do |seconds|
      assert_raises(Timeout::Error) { Timeout.timeout(seconds) { profile { sleep } } }
      eventually { others_here.empty? }
    end
  end

  def test_leaves_no_descriptor_and_keeps_the_last_status
    GC.start
    before = Dir.children('/proc/self/fd')
    profile { system('exit 3') }
    assert_equal 3, Process.last_status.exitstatus
    assert_empty Dir.children('/proc/self/fd') - before
  end
end
