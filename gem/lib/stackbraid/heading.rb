# frozen_string_literal: true

module Stackbraid
  # What the middleware's page calls its request: `GET OrdersController#show, status 200`.
  #
  # A page gets shared, so it has the path only with `values`, and never the query.
  class Heading
    LONGEST = 200

    # Called before the app, since a router rewrites the path.
    def initialize(env, values:)
      @env = env
      @request = [env['REQUEST_METHOD'], (env.values_at('SCRIPT_NAME', 'PATH_INFO').map { plain(_1) }.join if values)]
    end

    def text(status)
      words = [*@request, action].map { plain(_1) }.reject(&:empty?)
      words << 'request' if words.size < 2
      "#{words.join(' ')}, status #{plain(status)}"
    end

    private

    def action
      controller = @env['action_controller.instance']
      "#{controller.class.name}##{controller.action_name}" if controller.respond_to?(:action_name)
    end

    # The client chose these bytes, and they become an argument of a command.
    def plain(value) = value.to_s.b[0, LONGEST].force_encoding(Encoding::UTF_8).scrub.delete("\0")
  end
end
