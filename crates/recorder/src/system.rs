//! What the recorder asks of the clock and of `/proc`. Tests give it a system of their own.

use std::io;

use stackbraid_process::{LiveMemory, Process, ThreadFiles, ThreadWatch};
use stackbraid_program::Program;
use stackbraid_snapshot::Tid;

/// The methods that take a process answer as those of [`Process`] do.
pub trait System {
    fn now_ns(&self) -> u64;
    fn family(&self, process: Process) -> Vec<Process>;
    fn threads(&self, process: Process) -> Vec<Tid>;
    fn thread_name(&self, process: Process, tid: Tid) -> Option<String>;
    fn command_line(&self, process: Process) -> Vec<String>;
    fn cpu_ns(&self, process: Process) -> Option<u64>;
    /// `None` if the thread has exited.
    fn thread_files(&self, process: Process, tid: Tid) -> io::Result<Option<Box<dyn ThreadFiles>>>;
    /// The program that the process runs now, with none of its mappings known yet.
    fn program(&self, process: Process) -> Program;
}

pub struct Linux;

impl System for Linux {
    fn now_ns(&self) -> u64 {
        stackbraid_process::now_ns()
    }

    fn family(&self, process: Process) -> Vec<Process> {
        process.family()
    }

    fn threads(&self, process: Process) -> Vec<Tid> {
        process.threads()
    }

    fn thread_name(&self, process: Process, tid: Tid) -> Option<String> {
        process.thread_name(tid)
    }

    fn command_line(&self, process: Process) -> Vec<String> {
        process.command_line()
    }

    fn cpu_ns(&self, process: Process) -> Option<u64> {
        process.cpu_ns()
    }

    fn thread_files(&self, process: Process, tid: Tid) -> io::Result<Option<Box<dyn ThreadFiles>>> {
        match ThreadWatch::open(process, tid) {
            Ok(watch) => Ok(Some(Box::new(watch))),
            Err(error) if error.kind() == io::ErrorKind::NotFound || LiveMemory(tid).is_gone() => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn program(&self, process: Process) -> Program {
        Program::of(process)
    }
}
