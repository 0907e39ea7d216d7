//! The waits of a coroutine. No scheduler has its totals, so each poll stands for the time before it.

use std::ops::Range;

use stackbraid_profile::Weights;

use crate::context::ThreadStack;
use crate::output::Out;

pub const WRITE_EVERY_NS: u64 = 1_000_000_000;

/// Those that have been seen and not yet written.
#[derive(Default)]
pub struct Sleeps(Vec<(ThreadStack, Range<u64>)>);

impl Sleeps {
    /// Notes a poll that stands for this span of time.
    pub fn note(&mut self, sleep: &ThreadStack, span: Range<u64>, out: &mut Out<'_>) {
        if span.is_empty() {
            return;
        }
        sleep.seen_for(span.clone(), out);
        match self.0.last_mut() {
            Some((last, seen)) if seen.end == span.start && last.is(sleep) => seen.end = span.end,
            _ => self.0.push((sleep.clone(), span)),
        }
    }

    pub fn write(&mut self, out: &mut Out<'_>) {
        for (sleep, span) in self.0.drain(..) {
            let weights = Weights { wall_ns: span.end - span.start, ..Weights::default() };
            sleep.write(span.start, weights, out);
        }
    }
}
