# frozen_string_literal: true

require_relative 'truth'

module Oracle
  # Says of each frame of a stack whether the program could have had it there.
  class Judge
    # Worst last. A frame is `missing` if it is left out with no gap in its place.
    VERDICTS = %i[right classless unnamed missing wrong].freeze

    # The first frames of stacks that have been judged. Its `ways` are each place in the program that
    # they may have led to, with the verdicts on the way there.
    Prefix = Struct.new(:ways, :longer)

    # Some profilers show no native frames, and call a block by its method's name.
    def initialize(root, native:, marks_blocks:)
      @judged = [true, false].to_h { [_1, Prefix.new({ root => [] }, {})] }
      @native = native
      @marks_blocks = marks_blocks
    end

    # The verdicts on a stack, which is given root first.
    def verdicts(frames)
      # A gap in the native stack stands for all its frames, which are spread among Ruby's.
      native = @native && frames.all?(&:label)
      last = frames.reduce(@judged[native]) do |so_far, frame|
        so_far.longer[frame] ||= Prefix.new(follow(so_far.ways, frame, native), {})
      end
      last.ways.values.min_by { cost(_1) }
    end

    private

    def follow(ways, frame, native)
      return beyond(ways, :unnamed) unless frame.label

      found = step(ways, frame) { |node| callees(node, native).to_h { [_1, 0] } }
      found = step(ways, frame, &:descendants) if found.empty?
      found.empty? ? beyond(ways, :wrong) : found
    end

    def callees(node, native) = node.callees + (native ? [] : node.callees.select(&:native?).flat_map(&:callees))

    def step(ways, frame)
      best(ways.flat_map do |node, verdicts|
        yield(node).filter_map do |callee, skipped|
          verdict = callee.match(frame, marks_blocks: @marks_blocks)
          [callee, [*verdicts, *[:missing] * skipped, verdict]] if verdict
        end
      end)
    end

    # A gap may stand for any number of frames. So may a wrong frame, so that it is counted only once.
    def beyond(ways, verdict)
      best(ways.flat_map { |node, verdicts| [node, *node.descendants.keys].product([[*verdicts, verdict]]) })
    end

    def best(ways) = ways.group_by(&:first).transform_values { |alike| alike.map(&:last).min_by { cost(_1) } }

    def cost(verdicts) = VERDICTS.drop(1).reverse.map { verdicts.count(_1) }
  end
end
