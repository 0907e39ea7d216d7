# frozen_string_literal: true

require 'fileutils'
require_relative '../support/target'
require_relative 'program'

module Oracle
  # A test Ruby, with a JIT or without.
  class Ruby
    SYSTEM = '/usr/bin/ruby'
    JITS = %w[yjit zjit].freeze

    # `system`, and those that scripts/install-test-tools has installed, such as `conda-3.4.8+yjit`.
    def self.all
      names = ['system', *Dir.children("#{CACHE}/rubies").grep_v(/-2\./).sort]
      names.product([nil, *JITS]).map { new(_1.compact.join('+')) }.select(&:works?)
    end

    attr_reader :name

    def initialize(name)
      @name = name
      @build, @jit = name.split('+')
      @path = @build == 'system' ? SYSTEM : "#{CACHE}/rubies/#{@build}/bin/ruby"
    end

    def command = [@path, '--disable-gems', '-W0', *("--#{@jit}" if @jit)]

    def works? = !@jit || IO.popen([*command, '-v'], err: File::NULL, &:read).include?("+#{@jit.upcase}")

    # One that was built from source has no standard library, and so no other encodings.
    def kinds = built? ? Program::KINDS - [:encoded] : Program::KINDS

    # Puts the libraries that a program opens in its directory. They are compiled once, in `store`.
    def provide_plugins(directory, store)
      compile_plugins("#{store}/#{@build}") unless File.exist?("#{store}/#{@build}")
      FileUtils.cp(Dir["#{store}/#{@build}/*.so"], directory)
    end

    private

    def built? = @build.start_with?('built-')

    def compile_plugins(directory)
      FileUtils.mkdir_p(directory)
      script = 'puts RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir")'
      headers = IO.popen([built? ? SYSTEM : @path, '-rrbconfig', '-e', script], &:readlines).map { "-I#{_1.chomp}" }
      libraries = Array.new(Loading::PLUGINS) { ["plugin_#{_1}", "-DPLUGIN=plugin_#{_1}"] } << ['plugins', *headers]
      libraries.each do |name, *flags|
        system('cc', '-shared', '-fPIC', '-O1', *flags, "#{__dir__}/plugins.c", '-o', "#{directory}/#{name}.so",
               exception: true)
      end
    end
  end
end
