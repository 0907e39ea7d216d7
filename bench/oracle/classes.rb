# frozen_string_literal: true

require_relative 'source'

module Oracle
  # Ways to call a method through classes and mixins that come and go. Each takes the callee's name and
  # frame, defines a method with this `name`, and returns its frame.
  module Classes
    KINDS = %i[fresh_class named_later fresh_module module_function c_method singleton prepended aliased].freeze
    DEFINING = [*Source::NEW, 'Class#initialize', 'Class#inherited', 'Class#allocate', 'Module#initialize',
                'Module#method_added', 'Module#const_added', 'Module#const_set', 'Module#remove_const',
                'BasicObject#singleton_method_added', 'Kernel#singleton_class'].freeze
    EXTENDING = %w[Kernel#extend Module#extend_object Module#extended].freeze
    C_METHODS = { 'Enumerable' => %w[min max sum to_a count minmax sort tally], 'Comparable' => %w[< > <= >=] }.freeze

    private

    # One `def` serves many classes, so that its instructions say nothing of its class.
    def shared_definitions
      @makers = %w[Class Module].to_h do |kind|
        [kind, source.line("def new_#{kind.downcase} = #{kind}.new { def work = yield }")]
      end
      @naming = source.line('def name_it(name, it) = (Object.const_set(name, it); Object.send(:remove_const, name))')
      @util = source.line('module Util; module_function; def work = yield; end')
      @box = source.line('class Box; def initialize(&b) = @b = b; def each = (@b.(); yield 1); ' \
                         'def <=>(_) = (@b.(); 1); end')
    end

    def making(kind)
      labels = ["Object#new_#{kind.downcase}", "block in Object#new_#{kind.downcase}"]
      [*labels.map { Node.new(_1, Source::MAIN, @makers[kind]) }, naming, *DEFINING]
    end

    def naming = Node.new('Object#name_it', Source::MAIN, @naming)

    def work(label, kind) = Node.new(label, Source::MAIN, @makers[kind])

    def fresh_class(name, call, callee)
      method = source.define(name, "name_it(:K_#{name}, new_class).new.work { #{call} }")
      source.path(method, work("K_#{name}#work", 'Class'), source.block(method), callee)
      source.aside(method, making('Class'))
    end

    def named_later(name, call, callee)
      method = source.define(name, 'k = new_class; k.new.work { spin(2000) }; ' \
                                   "name_it(:K_#{name}, k).new.work { #{call} }")
      source.path(method, work("K_#{name}#work", 'Class'), source.block(method), callee)
      # The first call may be read before or after the class has its name.
      ['work', "K_#{name}#work"].each { source.path(method, work(_1, 'Class'), source.block(method), @spin) }
      source.aside(method, making('Class'))
    end

    def fresh_module(name, call, callee)
      method = source.define(name, "Object.new.extend(name_it(:M_#{name}, new_module)).work { #{call} }")
      source.path(method, work("M_#{name}#work", 'Module'), source.block(method), callee)
      source.aside(method, making('Module'), EXTENDING)
    end

    def module_function(name, call, callee)
      label, send = pick([['Util.work', 'Util.work'], ['Util#work', 'Object.new.extend(Util).send(:work)']])
      method = source.define(name, "#{send} { #{call} }")
      source.path(method, Node.new(label, Source::MAIN, @util), source.block(method), callee)
      source.aside(method, Source::NEW, EXTENDING)
    end

    def c_method(name, call, callee)
      mixin, selector = pick(C_METHODS.flat_map { |owner, names| [owner].product(names) })
      own, argument = mixin == 'Comparable' ? ['Box#<=>', 0] : ['Box#each']
      method = source.define(name, "Box.new { #{call} }.extend(#{mixin}).#{selector}(#{argument})")
      source.path(method, "#{mixin}##{selector}", Node.new(own, Source::MAIN, @box), source.block(method), callee)
      source.aside(method, Source::NEW, EXTENDING, Node.new('Box#initialize', Source::MAIN, @box))
    end

    def singleton(name, call, callee)
      owner, label = pick([['Object.new', "own_#{name}"], ["name_it(:K_#{name}, Class.new)", "K_#{name}.own_#{name}"]])
      method = source.define(name, "it = #{owner}; def it.own_#{name} = #{call}; it.own_#{name}")
      source.path(method, source.beside(label), callee)
      source.aside(method, naming, DEFINING)
    end

    def prepended(name, call, callee)
      line = source.line("module P_#{name}; def work = super; end")
      method = source.define(name, "name_it(:K_#{name}, new_class).prepend(P_#{name}).new.work { #{call} }")
      source.path(method, Node.new("P_#{name}#work", Source::MAIN, line), work("K_#{name}#work", 'Class'),
                  source.block(method), callee)
      source.aside(method, making('Class'), %w[Module#prepend Module#prepend_features Module#prepended])
    end

    # A frame has the name that its method was defined with.
    def aliased(name, call, callee)
      method = source.define(name, "k = name_it(:K_#{name}, new_class); k.alias_method(:other, :work); " \
                                   "k.new.other { #{call} }")
      source.path(method, work("K_#{name}#work", 'Class'), source.block(method), callee)
      source.aside(method, making('Class'), 'Module#alias_method')
    end
  end
end
