//! `record --keep-last`: when the last stretch is written, and where.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::time::Duration;

use anyhow::Result;
use stackbraid_live::flight::{Flight, SlowRequestTrigger};
use stackbraid_live::segment::{Segment, Segmenter};
use stackbraid_profile::Request;
use stackbraid_recorder::spawn_bystander;

use crate::arguments::nanoseconds;
use crate::files::{OutputFile, write_result};
use crate::messages::{tell, warn};
use crate::session::Notice;

/// What to write, and why.
type Dump = (Flight, String);

pub struct FlightRecorder {
    pub segmenter: Segmenter,
    flight: Flight,
    path: PathBuf,
    /// To the thread that writes, so that a slow disk can't stall sampling.
    dumps: SyncSender<Dump>,
    /// The latest dump that the thread had no room for.
    waiting: Option<Dump>,
    /// Hangs up when that thread has ended.
    writing: Receiver<()>,
    has_warned: bool,
    trigger: Option<SlowRequestTrigger>,
    /// Why the trigger has fired in this round.
    fired: Option<String>,
}

/// `x.1.braid`, or the first such name that is free. A device has no place beside it.
fn numbered(path: &Path) -> Option<PathBuf> {
    let is_file = path.metadata().map_or(true, |status| status.is_file());
    let mut names = (1u64..).map(|number| path.with_extension(format!("{number}.braid")));
    is_file.then(|| names.find(|name| name.symlink_metadata().is_err()))?
}

/// The recording is always the latest. Its numbered copy outlasts the next.
fn write_with_copy(path: &Path, (flight, reason): Dump) -> Result<()> {
    let (copy, mut bytes) = (numbered(path), Vec::new());
    flight.write(&reason, &mut bytes)?;
    for path in copy.as_deref().into_iter().chain([path]) {
        write_result(Some(path), |out| out.write_all(&bytes))?;
    }
    tell(format_args!("wrote {}: {reason}", copy.as_deref().unwrap_or(path).display()));
    Ok(())
}

impl FlightRecorder {
    pub fn start(
        path: &Path,
        length: Duration,
        trigger: Option<SlowRequestTrigger>,
    ) -> io::Result<Self> {
        // The incident is too late to learn that nothing can be written.
        drop(OutputFile::create(path, false)?);
        let ((dumps, inbox), (alive, writing)) = (sync_channel(1), channel());
        let destination = path.to_owned();
        spawn_bystander(move || {
            for dump in inbox {
                write_with_copy(&destination, dump).unwrap_or_else(warn);
                crate::trim::trim_own_memory();
            }
            drop(alive);
        });
        let (segmenter, flight) = (Segmenter::default(), Flight::new(nanoseconds(length)));
        Ok(Self {
            segmenter,
            flight,
            path: path.to_owned(),
            dumps,
            waiting: None,
            writing,
            has_warned: false,
            trigger,
            fired: None,
        })
    }

    pub fn note_request(&mut self, request: &Request) {
        if let Some(reason) = self.trigger.as_mut().and_then(|trigger| trigger.check(request)) {
            self.fired = Some(reason);
        }
    }

    pub fn ends_segment(&self, time_ns: u64, notice: Option<Notice>) -> bool {
        notice.is_some()
            || self.fired.is_some()
            || self.segmenter.is_due(time_ns, self.flight.segment_ns())
    }

    fn add(&mut self, segment: Segment) {
        if let Some(warning) = self.flight.add(segment)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn(warning);
        }
    }

    pub fn after_round(&mut self, time_ns: u64, notice: Option<Notice>) {
        if self.ends_segment(time_ns, notice) {
            let segment = self.segmenter.cut(time_ns);
            self.add(segment);
        }
        let noticed = notice.map(|notice| match notice {
            Notice::DumpRequested => "SIGUSR1 asked for it".to_owned(),
            Notice::Orphaned => "the process exited".to_owned(),
        });
        let dump = self.fired.take().or(noticed).map(|reason| (self.flight.clone(), reason));
        if let Some(dump) = dump.or(self.waiting.take())
            && let Err(TrySendError::Full(dump)) = self.dumps.try_send(dump)
        {
            self.waiting = Some(dump);
        }
    }

    /// Call it once the recorder has finished.
    pub fn finish(mut self, reason: &str) -> Result<()> {
        let last = std::mem::take(&mut self.segmenter).finish();
        self.add(last);
        let _ = self.waiting.map(|dump| self.dumps.send(dump));
        drop(self.dumps);
        let _ = self.writing.recv();
        write_result(Some(&self.path), |out| self.flight.write(reason, out))
    }
}
