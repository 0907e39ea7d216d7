//! `stackbraid top`

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::FileExt;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use rustix::fs::{OFlags, fcntl_setfl};
use stackbraid_live::segment::Segmenter;
use stackbraid_live::top::{Display, has_terminal};
use stackbraid_recorder::on_tracing_thread;

use crate::arguments::Top;
use crate::messages::{tell, warn};
use crate::session::Session;

/// The first screen comes sooner than the others.
const FIRST_REFRESH_NS: u64 = 300_000_000;
const REFRESH_EVERY_NS: u64 = 1_000_000_000;

/// What a command writes while the screen is ours. It is a file, since a pipe would kill the
/// command if we died.
struct HeldOutput {
    file: File,
    shown: u64,
}

impl HeldOutput {
    /// Keeps a command away from the terminal.
    fn take_from(command: &mut Command) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        fcntl_setfl(&file, OFlags::APPEND)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?);
        if io::stderr().is_terminal() {
            command.stderr(file.try_clone()?);
        }
        Ok(Self { file, shown: 0 })
    }

    fn show_news(&mut self) {
        let (mut buffer, mut out) = ([0; 8192], io::stdout().lock());
        let end = self.file.metadata().map_or(0, |status| status.len());
        while self.shown < end
            && let Ok(length @ 1..) = self.file.read_at(&mut buffer, self.shown)
        {
            self.shown += length as u64;
            let _ = out.write_all(&buffer[..length]).and_then(|()| out.flush());
        }
    }
}

pub fn run(arguments: &Top) -> Result<ExitCode> {
    let (is_interactive, mut held) = (has_terminal(), None);
    let mut session = Session::prepare(&arguments.sampling, &[Signal::SIGQUIT], |command| {
        held = is_interactive.then(|| HeldOutput::take_from(command)).transpose()?;
        Ok(())
    })?;
    let result = on_tracing_thread(|| {
        let mut recorder = session.start(Default::default(), || Ok(Segmenter::default()))?;
        let display = Display::start(arguments.frames.filter(), is_interactive);
        let reason = session.follow(&mut recorder, |recorder, time_ns, _| {
            let is_first = is_interactive && recorder.sink().began_ns() == 0;
            if recorder
                .sink()
                .is_due(time_ns, if is_first { FIRST_REFRESH_NS } else { REFRESH_EVERY_NS })
            {
                recorder.flush_waits();
                display.show(recorder.sink().cut(time_ns));
            }
            anyhow::Ok(display.has_ended().then_some("it was told to stop"))
        })?;
        let warnings =
            display.finish(recorder.finish(reason).finish()).context("can't show the screen")?;
        warnings.iter().for_each(warn);
        tell(format_args!("sampled until {reason}"));
        Ok(())
    });
    if is_interactive && session.has_running_command() {
        tell("waiting for the command to exit; Ctrl-C interrupts it");
    }
    session.conclude(result, || held.iter_mut().for_each(HeldOutput::show_news))
}
