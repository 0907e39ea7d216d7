# frozen_string_literal: true

require_relative 'test_helper'

class PrivacyTest < GemTest
  SCRIPT = <<~RUBY
    require 'json'
    def work
      (finish ||= Time.now + 0.2) while !finish || Time.now < finish # key-in-source
    end
    options = JSON.parse(ENV.fetch('OPTIONS'), symbolize_names: true)
  RUBY
  BLOCK = "Stackbraid.profile(output: 'out.braid', quiet: true, **options) { work }; print File.read('out.html')"
  REQUEST = <<~RUBY
    app = Stackbraid::Middleware.new(->(_) { [work || 200, {}, []] }, authorize: proc { true }, **options)
    print app.call({}).last.first
  RUBY

  def test_a_blocks_page_has_arguments_and_source_text_only_if_asked = assert_private(BLOCK)

  def test_a_requests_page_has_arguments_and_source_text_only_if_asked = assert_private(REQUEST)

  private

  def assert_private(code)
    File.write('app.rb', SCRIPT + code)
    assert_equal [[], ['key-in-argument'], ['key-in-source']],
                 [{}, { values: true }, { source: true }].map { secrets_with(_1) }
  end

  def secrets_with(options)
    command = [RbConfig.ruby, *LIBRARY, 'app.rb', '--key=key-in-argument']
    page, = Open3.capture2({ 'OPTIONS' => options.to_json }, *command, binmode: true)
    assert_includes page, 'Object#work'
    page.scan(/key-in-\w+/).uniq
  end
end
