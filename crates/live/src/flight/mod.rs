//! The flight recorder: the last stretch of a recording, in memory.

mod joiner;
mod trigger;

use std::collections::VecDeque;
use std::io::{self, Write};

use self::joiner::Joiner;
pub use self::trigger::SlowRequestTrigger;
use crate::segment::Segment;

const SECOND: u64 = 1_000_000_000;
/// Past this, the oldest segments go early.
const MAX_BYTES: usize = 256 << 20;

/// A clone is cheap, and can be written on another thread while sampling goes on.
#[derive(Clone)]
pub struct Flight {
    length_ns: u64,
    segments: VecDeque<Segment>,
}

impl Flight {
    /// Keeps this much time.
    pub fn new(length_ns: u64) -> Self {
        Self { length_ns, segments: VecDeque::new() }
    }

    /// How long its segments should be. Short ones repeat their stacks, and long ones keep more
    /// than is wanted.
    pub fn segment_ns(&self) -> u64 {
        (self.length_ns / 10).clamp(SECOND, 30 * SECOND)
    }

    /// Returns a warning if memory allows less than was asked for.
    pub fn add(&mut self, segment: Segment) -> Option<String> {
        let from_ns = segment.span.end.saturating_sub(self.length_ns);
        while self.segments.pop_front_if(|oldest| oldest.span.end <= from_ns).is_some() {}
        let mut size = segment.size() + self.segments.iter().map(Segment::size).sum::<usize>();
        let is_full = size > MAX_BYTES;
        while let Some(oldest) = self.segments.pop_front_if(|_| size > MAX_BYTES) {
            size -= oldest.size();
        }
        self.segments.push_back(segment);
        let limit = MAX_BYTES >> 20;
        is_full.then(|| format!("--keep-last keeps {limit} MiB at most, which is less time than was asked for; a lower --rate would stretch it"))
    }

    /// Writes it as a recording. `reason` says why, as a clause.
    pub fn write(&self, reason: &str, output: impl Write) -> io::Result<()> {
        let Some((first, last)) = self.segments.front().zip(self.segments.back()) else {
            return Ok(());
        };
        let from_ns = last.span.end.saturating_sub(self.length_ns).max(first.span.start);
        let mut joiner = Joiner::new(last, from_ns..last.span.end, output)?;
        self.segments.iter().for_each(|segment| segment.replay(&mut joiner));
        joiner.finish(reason).map(drop)
    }
}
