# frozen_string_literal: true

module Oracle
  # A frame as a profiler shows it. A gap has no label, and what the profiler leaves out is nil.
  Frame = Struct.new(:label, :file, :line) do
    def to_s = label ? "#{label}#{" (#{file}:#{line})" if file}" : '[gap]'
  end

  # A frame that a generated program can have, and the frames that it can call. Labels are Ruby 3.4's.
  class Node
    LABEL = /\A(?<block>block (?:\(\d+ levels\) )?in )?(?<owner>[^<].*[#.])?(?<name>[^#.]+)\z/

    attr_reader :label, :callees

    # A core method has no file.
    def initialize(label, file = nil, lines = nil)
      @label = label
      @parts = LABEL.match(label).named_captures.transform_keys(&:to_sym)
      @file = file
      @lines = lines.is_a?(Integer) ? lines..lines : lines
      @callees = []
    end

    def native? = label.start_with?('plugin_')

    # `:right`, `:classless` if only the class is left out, or nil.
    def match(frame, marks_blocks:)
      return unless may_be?(frame)

      shown = LABEL.match(frame.label)
      parts = marks_blocks ? %i[block name] : %i[name]
      return unless shown&.values_at(*parts) == @parts.values_at(*parts)
      return :right if @parts[:owner] == shown[:owner]

      :classless unless shown[:owner]
    end

    # Each frame that can be above this one, with the number of frames between them.
    def descendants
      @descendants ||= {}.tap do |found|
        level = callees
        (0..).each do |depth|
          break if (level = level.uniq.reject { found.key?(_1) }).empty?

          level = level.each { found[_1] = depth }.flat_map(&:callees)
        end
      end
    end

    private

    def may_be?(frame)
      return false unless frame.label.end_with?(@parts[:name])
      return true unless @file && frame.file

      frame.file == @file && (!frame.line || !@lines || @lines.cover?(frame.line))
    end
  end
end
