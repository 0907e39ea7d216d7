//! Where `record` sends what it samples.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, anyhow};
use stackbraid_live::flight::SlowRequestTrigger;
use stackbraid_live::push::Pusher;
use stackbraid_live::segment::Segmenter;
use stackbraid_profile::recording::Writer;
use stackbraid_profile::{Event, Frame, Sample, Sink};

use super::flight::FlightRecorder;
use crate::files::{OutputFile, write_error};
use crate::messages::warn;
use crate::progress::Counts;
use crate::session::Notice;

const FLUSH_EVERY_NS: u64 = 1_000_000_000;

/// A recording that grows on disk.
pub struct FileRecording {
    path: PathBuf,
    output: OutputFile,
    writer: Writer<File>,
    flush_ns: u64,
}

impl FileRecording {
    fn create(path: &Path) -> io::Result<Self> {
        let output = OutputFile::create(path, true)?;
        let writer = Writer::new(output.file.try_clone()?)?;
        Ok(Self { path: path.to_owned(), output, writer, flush_ns: 0 })
    }

    fn finish(self, so_far: io::Result<()>) -> Result<()> {
        match so_far.and_then(|()| self.writer.finish()) {
            Ok(_) => self.output.complete().map_err(|error| write_error(&self.path, error)),
            Err(error) => Err(anyhow!(
                "{}. What was recorded so far is in {}",
                write_error(&self.path, error),
                self.output.abandon().display()
            )),
        }
    }
}

/// How the recording is kept.
pub enum Store {
    Whole(Box<FileRecording>),
    Last(Box<FlightRecorder>),
}

impl Store {
    pub fn create(
        path: &Path,
        keep_last: Option<Duration>,
        trigger: Option<SlowRequestTrigger>,
    ) -> Result<Self> {
        let created = match keep_last {
            None => FileRecording::create(path).map(|file| Self::Whole(file.into())),
            Some(length) => {
                FlightRecorder::start(path, length, trigger).map(|flight| Self::Last(flight.into()))
            }
        };
        created.map_err(|error| write_error(path, error))
    }

    fn sink(&mut self) -> &mut dyn Sink {
        match self {
            Self::Whole(file) => &mut file.writer,
            Self::Last(flight) => &mut flight.segmenter,
        }
    }
}

pub struct Pushing {
    pusher: Pusher,
    segmenter: Segmenter,
    every_ns: u64,
}

impl Pushing {
    pub fn new(pusher: Pusher, every_ns: u64) -> Self {
        Self { pusher, segmenter: Segmenter::default(), every_ns }
    }
}

pub struct Outputs {
    store: Store,
    pushing: Option<Pushing>,
    pub counts: Arc<Counts>,
}

impl Outputs {
    pub fn new(store: Store, pushing: Option<Pushing>) -> Self {
        Self { store, pushing, counts: Arc::default() }
    }

    /// Whether `after_round` is about to hand on a segment.
    pub fn ends_segment(&self, time_ns: u64, notice: Option<Notice>) -> bool {
        matches!(&self.store, Store::Last(flight) if flight.ends_segment(time_ns, notice))
            || self
                .pushing
                .as_ref()
                .is_some_and(|pushing| pushing.segmenter.is_due(time_ns, pushing.every_ns))
    }

    pub fn after_round(&mut self, time_ns: u64, notice: Option<Notice>) -> io::Result<()> {
        if let Some(Pushing { pusher, segmenter, every_ns }) = &mut self.pushing
            && segmenter.is_due(time_ns, *every_ns)
        {
            pusher.push(segmenter.cut(time_ns));
        }
        match &mut self.store {
            Store::Whole(file) if time_ns >= file.flush_ns => {
                file.flush_ns = time_ns + FLUSH_EVERY_NS;
                file.writer.flush()?;
            }
            Store::Whole(_) => {}
            Store::Last(flight) => flight.after_round(time_ns, notice),
        }
        Ok(())
    }

    /// `ended` is why sampling ended, or the failure of `after_round`.
    pub fn finish(self, ended: io::Result<&str>) -> Result<()> {
        let stored = match self.store {
            Store::Whole(file) => file.finish(ended.map(drop)),
            Store::Last(flight) => flight.finish(ended?),
        };
        if let Some(Pushing { pusher, segmenter, .. }) = self.pushing {
            pusher.push(segmenter.finish());
            pusher.finish();
        }
        stored
    }
}

impl Sink for Outputs {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.counts.samples.fetch_add(sample.weights.samples, Relaxed);
        self.store.sink().sample(sample, stack);
        if let Some(pushing) = &mut self.pushing {
            pushing.segmenter.sample(sample, stack);
        }
    }

    fn event(&mut self, event: Event) {
        match &event {
            Event::Warning(warning) => warn(warning),
            Event::Lost(count) => _ = self.counts.lost.fetch_add(*count, Relaxed),
            Event::Request(request) => {
                if let Store::Last(flight) = &mut self.store {
                    flight.note_request(request);
                }
            }
            _ => {}
        }
        if let Some(pushing) = &mut self.pushing {
            pushing.segmenter.event(event.clone());
        }
        self.store.sink().event(event);
    }
}
