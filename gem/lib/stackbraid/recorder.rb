# frozen_string_literal: true

require 'tempfile'
require_relative 'program'
require_relative 'yama'

module Stackbraid
  # `stackbraid record`, running beside this process. supervise.sh describes the other end.
  class Recorder
    SUPERVISOR = File.expand_path('supervise.sh', __dir__)

    def initialize(options)
      @command = [Program.path, 'record', "--pid=#{Process.pid}", '--ready-fd=3', *Program.flags(options)]
      @streams = []
    end

    # Returns once sampling has begun.
    def start
      # A timeout between the shell's start and its end would leave it a zombie.
      Thread.handle_interrupt(Object => :never) { launch }
      admit
      tell_supervisor('begin')
      # A program that refuses closes the descriptor before it says why, and a signal would cut that off.
      raise Program.failure(finish('wait'), messages) unless @ready.gets
    end

    # Returns what the program wrote to standard error, once it has exited.
    def stop
      status = finish('end')
      status&.zero? ? messages : raise(Program.failure(status, messages))
    end

    # Lets the program read the calling process.
    def admit = @supervisor && Yama.allow(@supervisor)

    # The program ends by itself once no process holds these.
    def close = @streams.each(&:close)

    private

    def launch
      @log = unnamed_file
      (orders, @orders), (@ready, ready), (@answers, answers) = Array.new(3) { pipe }
      shell = Process.spawn('/bin/sh', SUPERVISOR, *@command, in: orders, err: @log, 3 => ready, 4 => answers,
                                                              pgroup: true, close_others: true)
      [orders, ready, answers].each(&:close)
      reap(shell)
      @supervisor = @answers.gets&.to_i
    rescue SystemCallError => e
      raise Error, "can't start the program: #{e.message}"
    end

    def pipe = IO.pipe.each { |io| @streams << io }

    # A pipe that nobody reads would fill, and stall a long recording.
    def unnamed_file
      file = Tempfile.create('stackbraid')
      @streams << file
      File.unlink(file.path)
      file
    end

    def tell_supervisor(order)
      @orders.write("#{order}\n")
    rescue Errno::EPIPE
      # It was killed, which its missing answer shows.
      nil
    end

    # The program's exit status, if it is known.
    def finish(order)
      tell_supervisor(order)
      status = Integer(@answers.read, exception: false)
      # An orphan comes back to us if we are a container's first process.
      reap(@supervisor) if @supervisor
      status
    end

    # Unlike `Process.wait`, this leaves `$?` alone, and does not mind if the process is not our child.
    def reap(pid) = Process::Status.wait(pid)

    def messages = @log.tap(&:rewind).binmode.read.force_encoding(Encoding::UTF_8).scrub
  end
end
