# frozen_string_literal: true

require 'json'

ROOT = File.expand_path('../..', __dir__)
CACHE = File.join(ENV.fetch('XDG_CACHE_HOME', "#{Dir.home}/.cache"), 'stackbraid')

# A workload that runs beside us.
class Target
  WINDOW = 0.25
  SETTLING = 0.1
  DOTNET = "#{CACHE}/dotnet-10/lib/dotnet".freeze

  # Runs the block with a workload of `workload.rb`, or with `dotnet`.
  def self.run(*arguments)
    ruby = [RbConfig.ruby, '-W0', "#{ROOT}/bench/workload.rb", *arguments]
    target = new(arguments == ['dotnet'] ? dotnet : ruby)
    yield target
  ensure
    target&.stop
  end

  def self.dotnet
    framework = Dir["#{DOTNET}/shared/Microsoft.NETCore.App/*"].max
    environment = { 'DOTNET_SYSTEM_GLOBALIZATION_INVARIANT' => '1', 'DOTNET_RichDebugInfo' => '1' }
    system(environment, "#{DOTNET}/dotnet", Dir["#{DOTNET}/sdk/*/Roslyn/bincore/csc.dll"].max, '-nologo', '-optimize+',
           *Dir["#{framework}/*.dll"].map { "-r:#{_1}" }, "#{ROOT}/bench/Workload.cs", '-out:W.dll', exception: true)
    settings = { runtimeOptions: { framework: { name: 'Microsoft.NETCore.App', version: File.basename(framework) } } }
    File.write('W.runtimeconfig.json', JSON.generate(settings))
    [environment, "#{DOTNET}/dotnet", 'W.dll']
  end

  def initialize(command)
    @output = IO.popen(command, pgroup: true)
    @output.gets
    sleep 1
  end

  def pid = @output.pid

  def stop = Process.kill(:KILL, -pid) && @output.close

  # Rounds a second over the next window.
  def speed
    sleep SETTLING
    before = progress
    sleep WINDOW
    time, rounds = progress.zip(before).map { |now, earlier| now - earlier }
    rounds / time
  end

  private

  def progress = Process.kill(:USR1, pid) && @output.gets.split.map(&:to_f)
end
