# frozen_string_literal: true

# The Rails app of the tests, with an action whose method counts to PRICE_STEPS.

require_relative '../crates/stackbraid/tests/fixtures/rails/app'

# A fixed amount of work, so that a busy machine slows it as it does the rest.
module Pricing
  STEPS = Integer(ENV.fetch('PRICE_STEPS'))

  def self.total = count_to(STEPS)
end

# One action works, and the other mostly waits.
class OrdersController < ActionController::Base
  def show = render(json: { post: Post.first, total: Pricing.total })

  def stock
    sleep rand(0.002..0.01)
    render plain: count_to(50_000)
  end
end

App.routes.draw { %w[show stock].each { |action| get "/orders/#{action}" => "orders##{action}" } }

run App
