# frozen_string_literal: true

require_relative 'classes'

module Oracle
  # Ways to call a method through code that is loaded anew for each call. See `Classes`.
  module Loading
    KINDS = %i[evaluated class_evaluated loaded required reloaded encoded plugin].freeze
    NAMES = { 'ISO-8859-1' => %w[café cafè], 'Shift_JIS' => %w[計算 表示], 'EUC-JP' => %w[計算 処理],
              'Windows-1251' => %w[счёт счет] }.freeze
    PLUGINS = 4
    TOP = '<top (required)>'

    private

    def evaluated(name, call, callee)
      line = random.rand(1..50)
      method = source.define(name, "eval('#{call}', binding, '#{name}.eval', #{line})")
      source.path(method, 'Kernel#eval', Node.new(method.label, "#{name}.eval", line), callee)
      source.aside(method, 'Kernel#binding')
    end

    def class_evaluated(name, call, callee)
      line = random.rand(1..50)
      method = source.define(name, "k = name_it(:K_#{name}, Class.new); " \
                                   "k.class_eval('def work = #{call}', '#{name}.eval', #{line}); k.new.work")
      source.path(method, Node.new("K_#{name}#work", "#{name}.eval", line), callee)
      source.aside(method, naming, Classes::DEFINING, 'Module#class_eval', Node.new(method.label, "#{name}.eval", line))
    end

    def loaded(name, call, callee, verb = 'load', after = '')
      line = random.rand(1..5)
      source.files["#{name}.rb"] = "#{"\n" * (line - 1)}#{call}\n"
      method = source.define(name, "#{verb}('./#{name}.rb')#{after}")
      source.path(method, loader(verb, "#{name}.rb"), Node.new(TOP, "#{name}.rb", line), callee)
    end

    def required(name, call, callee)
      method = loaded(name, call, callee, 'require', "; $\".delete(File.realpath('#{name}.rb'))")
      source.aside(method, %w[Array#delete File.realpath String#==])
    end

    # While a file is parsed, Ruby has a frame for it that has no line.
    def loader(verb, file)
      Node.new("Kernel##{verb}").tap do |frame|
        source.aside(frame, Node.new(TOP, file, 0..0), %w[IO#set_encoding IO#external_encoding])
      end
    end

    # All versions of a worker's file have one class and one method. Only their lines differ.
    def reloaded(name, call, callee)
      file = "#{@worker}.rb"
      first, inside = Array.new(2) { random.rand(0..6) }
      text = "#{"\n" * first}class R_#{@worker}\ndef work\n#{"\n" * inside}yield\nend\nend\n"
      method = source.define(name, "File.write('#{file}', #{text.dump}); load('./#{file}'); " \
                                   "Object.send(:remove_const, :R_#{@worker}).new.work { #{call} }")
      source.path(method, Node.new("R_#{@worker}#work", file, first + inside + 3), source.block(method), callee)
      source.path(method, Node.new("R_#{@worker}#work", file, (first + 2)..(first + inside + 4)))
      defining(method, file, "R_#{@worker}", 'IO.write')
    end

    def encoded(name, call, callee)
      encoding = pick(NAMES.keys)
      word = pick(NAMES[encoding])
      source.files["#{name}.rb"] = <<~RUBY.encode(encoding)
        # encoding: #{encoding}
        class E#{word}_#{name}; def #{word} = yield; end
        def start_#{name}(&b) = Object.send(:remove_const, :E#{word}_#{name}).new.#{word}(&b)
      RUBY
      method = source.define(name, "load('./#{name}.rb'); start_#{name} { #{call} }")
      start = source.aside(Node.new("Object#start_#{name}", "#{name}.rb", 3), Classes::DEFINING)
      source.path(method, start, Node.new("E#{word}_#{name}##{word}", "#{name}.rb", 2), source.block(method), callee)
      defining(method, "#{name}.rb", "E#{word}_#{name}")
    end

    def defining(method, file, class_name, *others)
      top = source.aside(Node.new(TOP, file), Node.new("<class:#{class_name}>", file), Classes::DEFINING)
      source.path(method, loader('load', file), top)
      source.aside(method, Classes::DEFINING, others)
    end

    # The libraries are alike but for their function's name, so each takes the last one's address.
    def plugin(name, call, callee)
      function = "plugin_#{random.rand(PLUGINS)}"
      method = source.define(name, "Plugins.call('#{function}') { #{call} }")
      source.path(method, 'Plugins.call', function, source.block(method), callee)
    end
  end
end
