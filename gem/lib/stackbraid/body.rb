# frozen_string_literal: true

require 'stringio'
require 'timeout'

module Stackbraid
  # Runs a Rack body, which may do its work only as it is read, and drops what it gives.
  module Body
    # Ends a body that takes too long.
    class Cut < Exception; end # rubocop:disable Lint/InheritException -- a body's own `rescue` must not take it

    # The stream of a streaming body. It keeps nothing, since the body may write for ever.
    class Sink < StringIO
      def write(*texts)
        super
      ensure
        string.clear
        rewind
      end
    end

    class << self
      # Reads the body for at most `seconds`, whether it runs or waits, and closes it. A partial
      # hijack writes in the body's place.
      def drain(body, seconds, hijack)
        sink = Sink.new
        Timeout.timeout(seconds, Cut) { hijack ? hijack.call(sink) : run(body, sink) }
      rescue Cut
        nil
      ensure
        # As when a client has gone, a thread that still writes gets an IOError.
        sink&.close
        body.close if body.respond_to?(:close)
      end

      private

      def run(body, sink) = body.respond_to?(:each) ? body.each(&:itself) : body.call(sink)
    end
  end
end
