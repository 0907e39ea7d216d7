//! `stackbraid record`

mod destination;
mod flight;
mod outputs;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use nix::sys::signal::Signal;
use stackbraid_live::flight::SlowRequestTrigger;
use stackbraid_live::push::{Pusher, Receiver, Series};
use stackbraid_recorder::{Process, on_tracing_thread};

use self::destination::Destination;
use self::outputs::{Outputs, Pushing, Store};
use crate::arguments::{Record, nanoseconds};
use crate::messages::tell;
use crate::progress::Progress;
use crate::ready::Ready;
use crate::report;
use crate::session::{Extras, Notice, Session};

pub fn run(arguments: &Record) -> Result<ExitCode> {
    let ready = arguments.ready_fd.map(Ready::inherit).transpose()?;
    let destination = Destination::of(arguments)?;
    let sources = arguments.sampling.pid.map(report::Sources::of_process);
    let push = arguments.push.as_deref().map(|url| {
        anyhow::Ok((Receiver::new(url)?, Series::new(&arguments.labels, &program_name(arguments))?))
    });
    let push = push.transpose()?;
    let signals: &[_] = if arguments.keep_last().is_some() { &[Signal::SIGUSR1] } else { &[] };
    let mut session = Session::prepare(&arguments.sampling, signals, |_| Ok(()))?;
    let result =
        on_tracing_thread(|| record(arguments, &destination.recording, &mut session, push, ready))
            .and_then(|()| {
                report::conclude(
                    &destination.recording,
                    destination.report.as_ref(),
                    sources.as_ref(),
                    arguments.source,
                )
            });
    session.conclude(result, || ())
}

/// What pushed profiles are filed under, if nothing else says.
fn program_name(arguments: &Record) -> String {
    let launched = || {
        Some(
            Path::new(arguments.sampling.command.first()?)
                .file_name()?
                .to_string_lossy()
                .into_owned(),
        )
    };
    arguments
        .sampling
        .pid
        .map_or_else(launched, |pid| Process(pid).thread_name(pid))
        .unwrap_or_default()
}

fn record(
    arguments: &Record,
    path: &Path,
    session: &mut Session<'_>,
    push: Option<(Receiver, Series)>,
    mut ready: Option<Ready>,
) -> Result<()> {
    let (sampling, keep_last, pid) = (&arguments.sampling, arguments.keep_last(), session.pid());
    let extras = Extras {
        allocations: arguments.allocations,
        memory: arguments.memory,
        kernel: arguments.kernel,
    };
    let mut recorder = session.start(extras, || {
        let trigger = arguments.when_slower_than.map(|longest| {
            SlowRequestTrigger::new(nanoseconds(longest), nanoseconds(arguments.at_most_every))
        });
        let store = Store::create(path, keep_last, trigger)?;
        let pusher =
            push.map(|(receiver, series)| Pusher::start(receiver, series, |text| tell(text)));
        Ok(Outputs::new(
            store,
            pusher.map(|pusher| Pushing::new(pusher, nanoseconds(arguments.push_every))),
        ))
    })?;
    if sampling.pid.is_some() && sampling.duration.is_none() {
        tell(format_args!("recording process {pid}; press Ctrl-C to stop"));
    }
    if let Some(length) = keep_last {
        let (length, own) = (humantime::format_duration(length), std::process::id());
        tell(format_args!("keeping the last {length} in memory; `kill -USR1 {own}` writes it"));
    }
    let progress = Progress::show(
        Arc::clone(&recorder.sink().counts),
        sampling.duration,
        sampling.pid.is_none(),
    );
    let ended = session.follow(&mut recorder, |recorder, time_ns, notice| {
        if let Some(ready) = ready.take_if(|_| recorder.has_runtime() || !recorder.has_work()) {
            ready.announce();
        }
        if notice == Some(Notice::Orphaned) {
            tell(format_args!(
                "process {pid} has exited; recording the Ruby processes that it left, until Ctrl-C"
            ));
        }
        if recorder.sink().ends_segment(time_ns, notice) {
            recorder.flush_waits();
        }
        recorder.sink().after_round(time_ns, notice).map(|()| None)
    });
    drop(progress);
    let reason = *ended.as_ref().unwrap_or(&"it could not be written");
    recorder.finish(reason).finish(ended)
}
