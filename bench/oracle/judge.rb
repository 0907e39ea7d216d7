# frozen_string_literal: true

require_relative 'truth'

module Oracle
  # Says of each frame of a stack whether the program could have had it there.
  class Judge
    # Worst last. A frame is `missing` if it is left out with no gap in its place.
    VERDICTS = %i[right classless unnamed missing wrong].freeze

    # Some profilers show no native frames, and call a block by its method's name.
    def initialize(root, native:, marks_blocks:)
      @root = root
      @native = native
      @marks_blocks = marks_blocks
    end

    # The verdicts on a stack, which is given root first.
    def verdicts(frames)
      # Each place in the program that the frames so far may have led to, with the verdicts on that way.
      ways = frames.reduce({ @root => [] }) do |so_far, frame|
        next beyond(so_far, :unnamed) unless frame.label

        found = step(so_far, frame) { |node| callees(node, frames).to_h { [_1, 0] } }
        found = step(so_far, frame, &:descendants) if found.empty?
        found.empty? ? beyond(so_far, :wrong) : found
      end
      ways.values.min_by { cost(_1) }
    end

    private

    # A gap in the native stack stands for all its frames, which are spread among Ruby's.
    def callees(node, frames)
      return node.callees if @native && frames.all?(&:label)

      node.callees + node.callees.select(&:native?).flat_map(&:callees)
    end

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
