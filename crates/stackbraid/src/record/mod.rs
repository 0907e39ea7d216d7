//! `stackbraid record`

mod destination;

use std::fs::File;
use std::io;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use stackbraid_profile::recording::Writer;
use stackbraid_profile::{Clock, Event, Frame, Sample, Sink};
use stackbraid_recorder::{Backend, Options, Recorder, now_ns};

use self::destination::Destination;
use crate::arguments::{self, Record, nanoseconds};
use crate::files::{OutputFile, write_error};
use crate::launch::{self, Child, Gate};
use crate::ready::Ready;
use crate::signals::Signals;
use crate::{report, tell, warn};

const FLUSH_EVERY_NS: u64 = 1_000_000_000;

/// The command could not be run.
#[derive(Debug, thiserror::Error)]
#[error("can't run `{0}`: {1}")]
struct ExecFailed(String, io::Error);

/// Writes the recording, and shows its warnings as they come.
struct Recording(Writer<File>);

impl Sink for Recording {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.0.sample(sample, stack);
    }

    fn event(&mut self, event: Event) {
        if let Event::Warning(warning) = &event {
            warn(warning);
        }
        self.0.event(event);
    }
}

struct Session<'a> {
    arguments: &'a Record,
    destination: &'a Destination,
    signals: &'a Signals,
    child: Option<Child>,
}

pub fn run(arguments: &Record) -> Result<ExitCode> {
    let ready = arguments.ready_fd.map(Ready::inherit).transpose()?;
    let destination = Destination::of(arguments)?;
    let sources = arguments.pid.map(report::Sources::of_process);
    let launched = arguments.pid.is_none().then(|| launch::prepare(&arguments.command)).transpose();
    let (child, gate) = launched.context("can't start a process")?.unzip();
    let signals = Signals::take_over()?;
    // Each thread takes a few descriptors. The command has already inherited the old limit.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));

    let session = Session { arguments, destination: &destination, signals: &signals, child };
    let mut has_run = false;
    let result =
        stackbraid_recorder::on_tracing_thread(|| session.record(gate, ready, &mut has_run))
            .and_then(|()| {
                report::conclude(
                    &destination.recording,
                    destination.report.as_ref(),
                    sources.as_ref(),
                )
            });
    match (result, child.filter(|_| has_run)) {
        (Err(ref error), None) if let Some(ExecFailed(_, cause)) = error.downcast_ref() => {
            tell(error);
            Ok(ExitCode::from(if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
        }
        (result, None) => result.map(|()| ExitCode::SUCCESS),
        (result, Some(child)) => {
            let own = result.map_or_else(|error| crate::fail(&error), |()| ExitCode::SUCCESS);
            Ok(match session.wait_for(child) {
                0 => own,
                status => status.into(),
            })
        }
    }
}

impl Session<'_> {
    fn options(&self) -> Options {
        let backend = match self.arguments.backend {
            arguments::Backend::Auto => None,
            arguments::Backend::Ebpf => Some(Backend::Ebpf),
            arguments::Backend::Ptrace => Some(Backend::Ptrace),
        };
        let clock = match self.arguments.clock {
            arguments::Clock::Wall => Clock::Wall,
            arguments::Clock::Cpu => Clock::Cpu,
        };
        let (rate_hz, subprocesses) = (self.arguments.rate, !self.arguments.no_subprocesses);
        Options {
            backend,
            rate_hz,
            clock,
            subprocesses,
            launched: self.child.is_some(),
            allocations: self.arguments.allocations,
            debug_directories: Some(self.arguments.debug.directories.clone()),
        }
    }

    fn pid(&self) -> u32 {
        self.child.map(Child::pid).or(self.arguments.pid).expect("clap requires one of the two")
    }

    /// Samples into the recording. `has_run` is set once the command has been started.
    fn record(&self, gate: Option<Gate>, ready: Option<Ready>, has_run: &mut bool) -> Result<()> {
        let (path, mut output) = (&self.destination.recording, None);
        let started = Recorder::start(self.pid(), &self.options(), || {
            let file = OutputFile::create(path, true)
                .and_then(|created| output.insert(created).file.try_clone());
            file.and_then(Writer::new).map(Recording).map_err(|error| write_error(path, error))
        });
        let name = || self.arguments.command[0].to_string_lossy().into_owned();
        let run = |recorder| {
            Ok(gate
                .map_or(Ok(()), Gate::open)
                .map(|()| recorder)
                .map_err(|error| ExecFailed(name(), error))?)
        };
        let mut recorder = started.and_then(run)?;
        *has_run = true;
        if self.child.is_none() && self.arguments.duration.is_none() {
            tell(format_args!("recording process {}; press Ctrl-C to stop", self.pid()));
        }

        let output = output.expect("a recorder that has started has made its sink");
        match self
            .sample(&mut recorder, ready)
            .and_then(|reason| recorder.finish(&reason).0.flush())
        {
            Ok(()) => output.complete().map_err(|error| write_error(path, error)),
            Err(error) => {
                let kept = output.abandon();
                anyhow::bail!(
                    "{}. What was recorded so far is in {}",
                    write_error(path, error),
                    kept.display()
                )
            }
        }
    }

    /// Runs the recorder, and returns why it ended.
    fn sample(
        &self,
        recorder: &mut Recorder<Recording>,
        mut ready: Option<Ready>,
    ) -> io::Result<String> {
        let end_ns = recorder
            .start_ns()
            .saturating_add(self.arguments.duration.map_or(u64::MAX, nanoseconds));
        let (mut flush_ns, mut is_lingering) = (0, false);
        loop {
            let next_ns = recorder.poll();
            if let Some(ready) = ready.take_if(|_| recorder.has_runtime() || !recorder.has_work()) {
                ready.announce();
            }
            if now_ns() >= flush_ns {
                recorder.sink().0.flush()?;
                flush_ns = now_ns() + FLUSH_EVERY_NS;
            }
            if now_ns() >= end_ns {
                return Ok("the duration was over".into());
            }
            if !recorder.follows(self.pid()) {
                if !recorder.has_work() {
                    return Ok(if self.child.is_some() {
                        "the command exited"
                    } else {
                        "the process exited"
                    }
                    .into());
                }
                if recorder.has_runtime() && !std::mem::replace(&mut is_lingering, true) {
                    tell(format_args!(
                        "process {} has exited; recording the Ruby processes that it left, until Ctrl-C",
                        self.pid()
                    ));
                }
            }
            match self.sleep_until(next_ns.min(end_ns)) {
                Some(Signal::SIGINT) => return Ok("it was interrupted".into()),
                Some(_) => return Ok("it was told to stop".into()),
                None => {}
            }
        }
    }

    /// A terminal sends INT to the command by itself, but a service manager sends TERM only to us.
    fn sleep_until(&self, time_ns: u64) -> Option<Signal> {
        let signal = self.signals.sleep_until(time_ns)?;
        if let Some(child) = self.child.filter(|_| signal == Signal::SIGTERM) {
            child.send(signal);
        }
        Some(signal)
    }

    fn wait_for(&self, child: Child) -> u8 {
        loop {
            if let Some(status) = child.status() {
                return status;
            }
            self.sleep_until(now_ns() + FLUSH_EVERY_NS);
        }
    }
}
