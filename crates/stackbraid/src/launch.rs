//! Starting a command so that it runs nothing before we are ready, and nothing if we fail.

#![allow(unsafe_code)]

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::{ForkResult, Pid, fork};
use rustix::process::{WaitId, WaitIdOptions, waitid};
use stackbraid_recorder::LAUNCH_ENVIRONMENT;

use crate::sudo::{Account, Caller};

/// Our child.
#[derive(Clone, Copy)]
pub struct Child(Pid);

/// Holds the child back. If this is dropped, the child exits without running the command.
pub struct Gate {
    go: PipeWriter,
    failure: PipeReader,
}

/// Forks. Call it before any thread is started or any signal blocked, so that the command
/// inherits just what we did.
pub fn prepare(command: Command) -> io::Result<(Child, Gate)> {
    let account = Caller::find().map(Caller::account);
    let ((mut wait, go), (failure, mut report)) = (io::pipe()?, io::pipe()?);
    // SAFETY: there is no other thread, so the child may do anything.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => {
            // SAFETY: this installs no handler. An ignored SIGCHLD would discard the child's status.
            unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
            Ok((Child(child), Gate { go, failure }))
        }
        ForkResult::Child => {
            drop((go, failure));
            if wait.read_exact(&mut [0]).is_ok() {
                let error = execute(command, account);
                let _ = report.write_all(&error.raw_os_error().unwrap_or(0).to_ne_bytes());
            }
            std::process::exit(127)
        }
    }
}

/// Returns only if the command can't be run.
fn execute(mut command: Command, account: Option<Account>) -> io::Error {
    let unset = LAUNCH_ENVIRONMENT.iter().filter(|(name, _)| std::env::var_os(name).is_none());
    command.envs(unset.copied());
    let as_caller = account.map_or(Ok(()), |account| account.impersonate(&mut command));
    as_caller.err().unwrap_or_else(|| command.exec())
}

impl Gate {
    /// Lets the child run the command, and fails if it can't.
    pub fn open(mut self) -> io::Result<()> {
        self.go.write_all(&[1])?;
        let mut code = [0; 4];
        // The pipe closes by itself when `exec` succeeds.
        self.failure
            .read_exact(&mut code)
            .map_or(Ok(()), |()| Err(io::Error::from_raw_os_error(i32::from_ne_bytes(code))))
    }
}

impl Child {
    pub fn pid(self) -> u32 {
        self.0.as_raw() as u32
    }

    pub fn send(self, signal: Signal) {
        let _ = kill(self.0, signal);
    }

    /// Its exit status as a shell gives it, once it has one. It is not reaped, so its id stays its own.
    pub fn status(self) -> Option<u8> {
        let id = WaitId::Pid(rustix::process::Pid::from_raw(self.0.as_raw())?);
        let status =
            waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
                .ok()??;
        status
            .exit_status()
            .or(status.terminating_signal().map(|signal| 128 + signal))
            .map(|status| status as u8)
    }
}
