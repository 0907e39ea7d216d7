# frozen_string_literal: true

module Stackbraid
  VERSION = '0.1.0'
end
