//! What the commands that sample share: starting the target, following it, and exiting as it did.

use std::io;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use stackbraid_profile::{Clock, Sink};
use stackbraid_recorder::{Backend, Options, Recorder, now_ns};

use crate::arguments::{self, Sampling, nanoseconds};
use crate::launch::{self, Child, Gate};
use crate::messages::tell;
use crate::signals::Signals;

const WAITING_ROUND_NS: u64 = 100_000_000;
const TRIM_EVERY_NS: u64 = 20_000_000_000;

/// The command could not be run.
#[derive(Debug, thiserror::Error)]
#[error("can't run `{0}`: {1}")]
struct ExecFailed(String, io::Error);

/// What has happened since the last round, and does not end sampling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notice {
    /// USR1 came.
    DumpRequested,
    /// The target exited, and left processes that have a runtime.
    Orphaned,
}

/// What `record` can sample beside time.
#[derive(Default, Clone, Copy)]
pub struct Extras {
    pub allocations: bool,
    pub memory: bool,
    pub kernel: bool,
}

pub struct Session<'a> {
    sampling: &'a Sampling,
    signals: Signals,
    child: Option<Child>,
    gate: Option<Gate>,
    has_started: bool,
}

impl<'a> Session<'a> {
    /// Call it before any thread is started. Of `signals`, all but USR1 end sampling, as INT, TERM
    /// and HUP do. `adjust` may change the command.
    pub fn prepare(
        sampling: &'a Sampling,
        signals: &[Signal],
        adjust: impl FnOnce(&mut Command) -> io::Result<()>,
    ) -> Result<Self> {
        let launched = sampling.command.split_first().map(|(program, arguments)| {
            let mut command = Command::new(program);
            adjust(command.args(arguments)).and_then(|()| launch::prepare(command))
        });
        let (child, gate) = launched.transpose().context("can't start a process")?.unzip();
        let signals = Signals::take_over_with(signals)?;
        // Each thread takes a few descriptors. The command has already inherited the old limit.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        Ok(Self { sampling, signals, child, gate, has_started: false })
    }

    pub fn pid(&self) -> u32 {
        self.child.map(Child::pid).or(self.sampling.pid).expect("clap requires one of the two")
    }

    pub fn has_running_command(&self) -> bool {
        self.has_started && self.child.is_some_and(|child| child.status().is_none())
    }

    fn options(&self, Extras { allocations, memory, kernel }: Extras) -> Options {
        let backend = match self.sampling.backend {
            arguments::Backend::Auto => None,
            arguments::Backend::Ebpf => Some(Backend::Ebpf),
            arguments::Backend::Ptrace => Some(Backend::Ptrace),
        };
        let clock = match self.sampling.clock {
            arguments::Clock::Wall => Clock::Wall,
            arguments::Clock::Cpu => Clock::Cpu,
        };
        Options {
            backend,
            rate_hz: self.sampling.rate,
            clock,
            subprocesses: !self.sampling.no_subprocesses,
            launched: self.child.is_some(),
            allocations,
            memory,
            kernel,
            every_pause: false,
            values: self.sampling.values,
            debug_directories: Some(self.sampling.debug.directories.clone()),
        }
    }

    /// Attaches, makes the sink, and lets the command run. Call it on the tracing thread.
    pub fn start<S: Sink>(
        &mut self,
        extras: Extras,
        sink: impl FnOnce() -> Result<S>,
    ) -> Result<Recorder<S>> {
        let gate = self.gate.take();
        let recorder = Recorder::start(self.pid(), &self.options(extras), sink)?;
        let name = || self.sampling.command[0].to_string_lossy().into_owned();
        gate.map_or(Ok(()), Gate::open).map_err(|error| ExecFailed(name(), error))?;
        self.has_started = true;
        Ok(recorder)
    }

    /// Runs the recorder, and returns why it ended. `after_round` is given the time since the
    /// start, and may end it too, by giving a reason.
    pub fn follow<S: Sink, E>(
        &self,
        recorder: &mut Recorder<S>,
        mut after_round: impl FnMut(
            &mut Recorder<S>,
            u64,
            Option<Notice>,
        ) -> Result<Option<&'static str>, E>,
    ) -> Result<&'static str, E> {
        let start_ns = recorder.start_ns();
        let end_ns = start_ns.saturating_add(self.sampling.duration.map_or(u64::MAX, nanoseconds));
        let (mut notice, mut is_orphaned) = (None, false);
        let mut trimmed_ns = start_ns;
        loop {
            let next_ns = recorder.poll();
            if next_ns > trimmed_ns + TRIM_EVERY_NS {
                crate::trim::trim_own_memory();
                trimmed_ns = next_ns;
            }
            let has_exited = !recorder.follows(self.pid());
            if has_exited && recorder.has_runtime() && !is_orphaned && notice.is_none() {
                (notice, is_orphaned) = (Some(Notice::Orphaned), true);
            }
            if let Some(reason) = after_round(recorder, now_ns() - start_ns, notice.take())? {
                return Ok(reason);
            }
            if now_ns() >= end_ns {
                return Ok("the duration was over");
            }
            if has_exited && !recorder.has_work() {
                return Ok(if self.child.is_some() {
                    stackbraid_profile::COMMAND_EXITED
                } else {
                    "the process exited"
                });
            }
            match self.wait_for(recorder.alarm(), next_ns.min(end_ns)) {
                Some(Signal::SIGUSR1) => notice = Some(Notice::DumpRequested),
                Some(Signal::SIGINT) => return Ok("it was interrupted"),
                Some(_) => return Ok("it was told to stop"),
                None => {}
            }
        }
    }

    /// A terminal sends INT to the command by itself, but TERM and HUP may be sent only to us.
    fn wait_for(&self, file: Option<std::os::fd::BorrowedFd<'_>>, time_ns: u64) -> Option<Signal> {
        let signal = self.signals.wait_for(file, time_ns)?;
        if let (Some(child), Signal::SIGTERM | Signal::SIGHUP) = (self.child, signal) {
            child.send(signal);
        }
        Some(signal)
    }

    /// Waits for the command, and gives our exit status. `meanwhile` is called now and then, and
    /// after the command's end.
    pub fn conclude(self, result: Result<()>, mut meanwhile: impl FnMut()) -> Result<ExitCode> {
        let started = if self.has_started { self.child } else { None };
        let child = match (&result, started) {
            (Err(error), None) if let Some(ExecFailed(_, cause)) = error.downcast_ref() => {
                tell(error);
                return Ok(ExitCode::from(if cause.kind() == io::ErrorKind::NotFound {
                    127
                } else {
                    126
                }));
            }
            (_, None) => return result.map(|()| ExitCode::SUCCESS),
            (_, Some(child)) => child,
        };
        let own = result.map_or_else(|error| crate::messages::fail(&error), |()| ExitCode::SUCCESS);
        loop {
            let status = child.status();
            meanwhile();
            match status {
                Some(0) => return Ok(own),
                Some(status) => return Ok(status.into()),
                None => self.wait_for(None, now_ns() + WAITING_ROUND_NS),
            };
        }
    }
}
