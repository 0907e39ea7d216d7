# frozen_string_literal: true

require 'rack'
require_relative 'test_helper'

class MiddlewareTest < GemTest
  ALLOW = ->(env) { env['HTTP_X_PROFILE'] == 'yes' }
  HELLO = ->(_) { Work.in_request.then { [201, { 'content-type' => 'text/plain' }, ['hello']] } }

  def test_is_off_unless_a_callback_allows_the_request
    [ask(HELLO), ask(HELLO, authorize: nil), ask(HELLO, authorize: ->(_) { false })].each do |response|
      assert_equal [201, 'hello'], [response.status, response.body]
    end
    assert_raises(ArgumentError) { ask(HELLO, authorize: true) }
  end

  def test_answers_with_the_page
    response = ask(HELLO, authorize: ALLOW)
    assert_equal [200, 'text/html; charset=utf-8', 'no-store', '201'],
                 [response.status, *%w[content-type cache-control x-stackbraid-status].map { response[_1] }]
    assert_equal ['Work.in_request'], work_on(response.body)
  end

  Orders = Struct.new(:action_name)

  def test_the_page_names_the_request_and_its_status_but_its_path_only_if_asked
    routed = ->(env) { env.merge!('action_controller.instance' => Orders.new('show')) && [404, {}, []] }
    pages = [[HELLO, false], [routed, false], [routed, true]].map { |app, values| page_of_order(app, values) }
    assert_equal ['POST request, status 201', 'POST MiddlewareTest::Orders#show, status 404',
                  'POST /orders/17 MiddlewareTest::Orders#show, status 404'], pages.map { _1[/"title":"(.*?)"/, 1] }
    assert_equal [[], [], ['orders/17']], pages.map { _1.scan(%r{orders/17|token=secret}).uniq }
  end

  def test_shows_the_requests_thread_alone
    bystander = Thread.new { loop { Work.in_bystander } }.tap { |thread| thread.priority = -3 }
    assert_equal ['Work.in_request'], work_on(Thread.new { ask(HELLO, authorize: ALLOW).body }.value)
  ensure
    bystander.kill.join
  end

  # Before Ruby 3.3 these are ordinary threads.
  def test_shows_an_m_n_thread_alone
    page, = ruby(<<~RUBY, 'RUBY_MN_THREADS' => '1')
      module Work; def self.in_request = 50.times { 100_000.times { nil }; sleep 0.001 }; def self.in_bystander = loop { Thread.pass }; end
      Thread.new { Work.in_bystander }
      app = Stackbraid::Middleware.new(->(_) { Work.in_request; [200, {}, []] }, authorize: proc { true })
      print Thread.new { app.call({}) }.value.last.first
    RUBY
    assert_equal ['Work.in_request'], work_on(page)
  end

  def test_requests_that_come_together_take_turns
    apps = [HELLO, ->(_) { Work.in_body.then { [200, {}, []] } }]
    pages = apps.map { |app| Thread.new { ask(app, authorize: ALLOW).body } }.map(&:value)
    assert_equal [['Work.in_request'], ['Work.in_body']], pages.map { work_on(_1) }
  end

  def test_reads_and_closes_a_lazy_body
    closed = 0
    body = Rack::BodyProxy.new(Enumerator.new { |out| out << Work.in_body.to_s }) { closed += 1 }
    assert_equal ['Work.in_body'], work_on(ask(->(_) { [200, {}, body] }, authorize: ALLOW).body)
    assert_equal 1, closed
  end

  def test_runs_a_streaming_body
    body = ->(stream) { (stream << Work.in_body.to_s).close }
    assert_equal ['Work.in_body'], work_on(ask(->(_) { [200, {}, body] }, authorize: ALLOW).body)
  end

  def test_a_request_that_takes_no_time_gets_a_page_and_head_gets_none
    assert_includes ask(->(_) { [204, {}, []] }, authorize: ALLOW).body, '<html'
    assert_empty ask(HELLO, 'HEAD', authorize: ALLOW).body
  end

  def test_the_apps_exception_passes_through
    assert_raises(KeyError) { ask(->(_) { raise KeyError }, authorize: ALLOW) }
    assert_raises(Stackbraid::Error) { ask(->(_) { raise Stackbraid::Error }) }
  end

  def test_a_failure_of_the_program_is_the_answer
    response = ask(HELLO, authorize: ALLOW, report: { output: 'missing/page.html' })
    assert_equal 500, response.status
    assert_match(%r{\Astackbraid: can't write missing/page.html}, response.body)
  end

  def test_leaves_no_file
    previous = ENV.fetch('TMPDIR', nil)
    ENV['TMPDIR'] = @directory
    ask(HELLO, authorize: ALLOW)
    assert_empty Dir.children('.')
  ensure
    ENV['TMPDIR'] = previous
  end

  private

  def ask(inner, method = 'GET', **options)
    app = Rack::Builder.app do
      use Rack::Lint
      use Stackbraid::Middleware, **options
      run inner
    end
    Rack::MockRequest.new(app).request(method, '/', 'HTTP_X_PROFILE' => 'yes')
  end

  def page_of_order(app, values)
    env = Rack::MockRequest.env_for('/orders/17?token=secret', method: 'POST')
    Stackbraid::Middleware.new(app, authorize: proc { true }, values:).call(env).last.first
  end

  # The frames' names are whole strings of the page's JSON, unlike a mention in source text.
  def work_on(page) = page.b.scan(/"(Work\.in_\w+)"/).flatten.uniq
end
