# frozen_string_literal: true

require_relative 'truth'

module Oracle
  # The files of a program that is being generated. Each method is one line, so its line is known.
  class Source
    MAIN = 'program.rb'
    # The interpreter has instructions for these, but calls them now and then.
    OPERATORS = %w[Integer#+ Integer#- Integer#* Integer#< Integer#== Integer#succ Float#+ Float#- Float#* Float#/
                   Float#< Array#[] Array#[]= BasicObject#! BasicObject#==].freeze
    NEW = %w[Class#new BasicObject#initialize].freeze

    # The frames that can be at the root of a stack are its callees.
    attr_reader :root, :files

    def initialize
      @files = { MAIN => +'' }
      @root = Node.new('(root)')
      @last_id = 0
    end

    # A number that no other name has.
    def id = @last_id += 1

    # Appends a line to the main file, and returns its number.
    def line(code) = (@files[MAIN] << code << "\n").count("\n")

    # Defines a method of `Object`, and returns its frame.
    def define(name, body) = Node.new("Object##{name}", MAIN, line("def #{name} = (#{body})"))

    # Another frame on the last line.
    def beside(label) = Node.new(label, MAIN, @files[MAIN].count("\n"))

    # The frame of a block in the method that was defined last.
    def block(method) = beside("block in #{method.label}")

    # Notes that each frame calls the next, and returns the first.
    def path(*frames) = nodes(frames).each_cons(2) { |caller, callee| caller.callees << callee }.first

    # Notes what else the callers run, in any order, and returns the first of them.
    def aside(callers, *frames)
      others = nodes([*frames, *OPERATORS])
      [*callers, *others].each { _1.callees.concat(others) }.first
    end

    private

    def nodes(frames) = frames.flatten.map { _1.is_a?(Node) ? _1 : Node.new(_1) }
  end
end
