# frozen_string_literal: true

module Stackbraid
  # The program could not record or report. The message is the program's own.
  class Error < StandardError; end

  # A process has one recording at a time, since Yama lets it name only one tracer.
  class BusyError < Error; end
end
