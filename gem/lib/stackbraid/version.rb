# frozen_string_literal: true

module Stackbraid
  VERSION = '0.2.0'
end
