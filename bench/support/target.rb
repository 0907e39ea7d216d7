# frozen_string_literal: true

require 'json'

ROOT = File.expand_path('../..', __dir__)
CACHE = File.join(ENV.fetch('XDG_CACHE_HOME', "#{Dir.home}/.cache"), 'stackbraid')

# A workload that runs beside us, on the first CPU.
class Target
  DOTNET = "#{CACHE}/dotnet-10/lib/dotnet".freeze
  RUBY = ENV.fetch('TARGET_RUBY', RbConfig.ruby)

  attr_reader :pid

  # Runs the block with a workload of `workload.rb`, or with `dotnet`.
  def self.run(*arguments, environment: {})
    ruby = [RUBY, '-W0', "#{ROOT}/bench/workload.rb", *arguments]
    pipe = IO.popen(environment, ['taskset', '-c', '0', *(arguments == ['dotnet'] ? dotnet : ruby)], 'r+', pgroup: true)
    yield new(pipe)
  ensure
    Process.kill(:KILL, -pipe.pid) && pipe.close if pipe
  end

  def self.dotnet
    framework = Dir["#{DOTNET}/shared/Microsoft.NETCore.App/*"].max
    dotnet = %W[env DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_RichDebugInfo=1 #{DOTNET}/dotnet]
    system(*dotnet, Dir["#{DOTNET}/sdk/*/Roslyn/bincore/csc.dll"].max, '-nologo', '-optimize+',
           *Dir["#{framework}/*.dll"].map { "-r:#{_1}" }, "#{ROOT}/bench/Workload.cs", '-out:W.dll', exception: true)
    settings = { runtimeOptions: { framework: { name: 'Microsoft.NETCore.App', version: File.basename(framework) } } }
    File.write('W.runtimeconfig.json', JSON.generate(settings))
    [*dotnet, 'W.dll']
  end

  def initialize(pipe)
    @pipe = pipe
    @pid = Integer(pipe.gets)
  end

  # Runs the block with two new forks, of a workload that was started with `FORKS` set.
  def two_forks
    forks = Array.new(2) { @pipe.puts || Target.new(@pipe) }
    yield forks
  ensure
    forks&.each { Process.kill(:KILL, _1.pid) }
  end

  # Its CPU seconds, and its rounds of work.
  def progress = Process.kill(:USR1, pid) && @pipe.gets.split.map(&:to_f)
end
