# frozen_string_literal: true

require_relative 'test_helper'

class KeywordsTest < GemTest
  def test_a_wrong_option_is_named_as_a_keyword
    assert_match(/\Aunknown keyword rat:\s+tip: a similar keyword exists: rate:\z/, refusal(rat: 5))
    assert_match(/'fast' for rate:/, refusal(rate: 'fast'))
    assert_match(/not provided:\s+push:\z/, refusal(push_every: '1s'))
  end

  def test_advice_names_keywords_and_leaves_commands_and_paths_alone
    assert_match(/give output: a file's name/, refusal(Stackbraid::Error, output: '.'))
    kept = 'a--rate.rb, --cap-add SYS_PTRACE, `stackbraid report --debug-dir x`'
    assert_equal "`backend: :ptrace`, keep_last:, subprocesses: false, #{kept}",
                 Stackbraid::Keywords.in_advice("`--backend ptrace`, --keep-last, --no-subprocesses, #{kept}")
  end

  def test_a_recording_is_read_again_with_the_options_of_report
    profile { [Work.in_block, Work.in_body] }
    stacks = Stackbraid.report('out.braid', format: :collapsed, focus: 'Work.in_body')
    assert_equal ['Work.in_body'], stacks.scan(/Work\.in_\w+/).uniq
    assert_nil Stackbraid.report('out.braid', output: 'out.svg', title: 'The import')
    assert_includes File.binread('out.svg'), 'The import'
    error = assert_raises(Stackbraid::Error) { Stackbraid.report('out.braid', focus: 'Nothing') }
    assert_match(/\Afocus: `Nothing`/, error.message)
  end

  private

  def refusal(kind = ArgumentError, **options) = assert_raises(kind) { profile(**options) { flunk } }.message
end
