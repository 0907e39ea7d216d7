# frozen_string_literal: true

require_relative 'program'

module Stackbraid
  # What a recording has left.
  class Result
    # The absolute paths of the files; nil for one that was not written.
    attr_reader :recording, :report
    # The program's short summary.
    attr_reader :summary
    # The program's warnings, a line each.
    attr_reader :warnings

    def initialize(messages, directory)
      @warnings = Program.warnings(messages)
      @summary = messages.lines.grep_v(/\Astackbraid: /).join.strip
      @recording, @report = [/^Recording: (.*)  \(`/, /^Report: {4}(?!-$)(.*)/].map do |pattern|
        @summary[pattern, 1]&.then { |path| File.absolute_path(path, directory) }
      end
    end
  end
end
