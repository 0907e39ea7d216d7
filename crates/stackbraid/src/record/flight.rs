//! `record --keep-last`: when the last stretch is written, and where.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, channel, sync_channel};
use std::time::Duration;

use anyhow::Result;
use stackbraid_live::flight::Flight;
use stackbraid_live::segment::{Cutter, Segment};
use stackbraid_recorder::spawn_bystander;

use crate::arguments::nanoseconds;
use crate::files::{OutputFile, write_result};
use crate::session::News;
use crate::{tell, warn};

type Order = (Flight, &'static str);

pub struct FlightRecorder {
    pub cutter: Cutter,
    flight: Flight,
    path: PathBuf,
    /// To the thread that writes, so that a slow disk can't stall sampling.
    orders: SyncSender<Order>,
    /// The latest order that it has had no room for.
    waiting: Option<Order>,
    /// Hangs up when that thread has ended.
    writing: Receiver<()>,
    has_warned: bool,
}

/// `x.1.braid`, or the first such name that is free. A device has no place beside it.
fn numbered(path: &Path) -> Option<PathBuf> {
    let is_file = path.metadata().map_or(true, |status| status.is_file());
    let mut names = (1u64..).map(|number| path.with_extension(format!("{number}.braid")));
    is_file.then(|| names.find(|name| name.symlink_metadata().is_err()))?
}

/// The recording is always the latest. Its numbered copy outlasts the next.
fn write_with_copy(path: &Path, (flight, reason): Order) -> Result<()> {
    let (copy, mut bytes) = (numbered(path), Vec::new());
    flight.write(reason, &mut bytes)?;
    for path in copy.as_deref().into_iter().chain([path]) {
        write_result(Some(path), |out| out.write_all(&bytes))?;
    }
    tell(format_args!("wrote {}", copy.as_deref().unwrap_or(path).display()));
    Ok(())
}

impl FlightRecorder {
    pub fn start(path: &Path, length: Duration) -> io::Result<Self> {
        // The incident is too late to learn that nothing can be written.
        drop(OutputFile::create(path, false)?);
        let ((orders, inbox), (alive, writing)) = (sync_channel(1), channel());
        let destination = path.to_owned();
        spawn_bystander(move || {
            inbox
                .iter()
                .filter_map(|order| write_with_copy(&destination, order).err())
                .for_each(warn);
            drop(alive);
        });
        let (cutter, flight) = (Cutter::default(), Flight::new(nanoseconds(length)));
        Ok(Self {
            cutter,
            flight,
            path: path.to_owned(),
            orders,
            waiting: None,
            writing,
            has_warned: false,
        })
    }

    pub fn ends_segment(&self, time_ns: u64, news: Option<News>) -> bool {
        news.is_some() || self.cutter.is_due(time_ns, self.flight.segment_ns())
    }

    fn add(&mut self, segment: Segment) {
        if let Some(warning) = self.flight.add(segment)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn(warning);
        }
    }

    pub fn after_round(&mut self, time_ns: u64, news: Option<News>) {
        if self.ends_segment(time_ns, news) {
            let segment = self.cutter.cut(time_ns);
            self.add(segment);
        }
        let order = news.map(|news| match news {
            News::Asked => (self.flight.clone(), "SIGUSR1 asked for it"),
            News::Orphaned => (self.flight.clone(), "the process exited"),
        });
        if let Some(order) = order.or(self.waiting.take())
            && let Err(TrySendError::Full(order)) = self.orders.try_send(order)
        {
            self.waiting = Some(order);
        }
    }

    /// Call it once the recorder has finished.
    pub fn finish(mut self, reason: &str) -> Result<()> {
        let last = std::mem::take(&mut self.cutter).finish();
        self.add(last);
        let _ = self.waiting.map(|order| self.orders.send(order));
        drop(self.orders);
        let _ = self.writing.recv();
        write_result(Some(&self.path), |out| self.flight.write(reason, out))
    }
}
