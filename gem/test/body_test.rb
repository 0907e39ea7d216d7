# frozen_string_literal: true

require 'rack'
require_relative 'test_helper'

# The middleware gets one second for a body, in place of thirty.
class BodyTest < GemTest
  PATIENCE = Stackbraid::Middleware::PATIENCE

  def setup
    super
    self.patience = 1
  end

  def teardown
    self.patience = PATIENCE
    super
  end

  def test_cuts_and_closes_a_body_that_blocks
    closed = 0
    assert_includes page_of(Rack::BodyProxy.new(Enumerator.new { sleep }) { closed += 1 }), '"Kernel#sleep"'
    assert_equal 1, closed
  end

  def test_cuts_a_body_that_streams_for_ever_and_rescues_errors
    body = lambda do |stream|
      loop do
        stream << Work.in_body.to_s
      rescue StandardError
        next
      end
    end
    assert_includes page_of(body), '"Work.in_body"'
  end

  def test_keeps_nothing_of_a_stream_and_closes_it
    given = nil
    page_of(->(stream) { (given = stream) << 'text' })
    assert_equal ['', true], [given.string, given.closed?]
  end

  def test_calls_a_partial_hijack_in_place_of_the_body_and_closes_that
    closed = 0
    body = Rack::BodyProxy.new(Enumerator.new { flunk 'the body was read' }) { closed += 1 }
    assert_includes page_of(body, 'rack.hijack' => ->(stream) { stream << Work.in_body.to_s }), '"Work.in_body"'
    assert_equal 1, closed
  end

  private

  def patience=(seconds)
    Stackbraid::Middleware.send(:remove_const, :PATIENCE)
    Stackbraid::Middleware.const_set(:PATIENCE, seconds)
  end

  def page_of(body, headers = {})
    app = Stackbraid::Middleware.new(->(_) { [200, headers, body] }, authorize: proc { true })
    request = Thread.new { app.call({}).last.first }
    request.join(20)&.value or flunk 'the body was not cut'
  ensure
    request.kill.join
  end
end
