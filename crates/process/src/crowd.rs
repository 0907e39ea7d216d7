//! Polling a process of many threads, most of which are idle.
//!
//! Its CPU clock is the sum of its threads' totals and of a constant, the time of those that have
//! ended. So the clock and the active threads together tell whether an idle one has run.

use crate::thread::{Schedule, ThreadFiles};

/// With fewer threads, each is read at every poll.
const CROWD: usize = 32;
/// After a search, the next waits this long for each thread read, which is ten times what that took.
const REST_NS: u64 = 20_000;

/// Spaces out the polls of a thread that has long been idle, when it is one of many.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Schedule,
    idle_polls: u32,
    skipped: u32,
}

impl Backoff {
    const LONGEST_SKIP: u32 = 15;

    /// Whether to poll in this round. It is one of `threads` threads.
    pub fn is_due(&mut self, threads: usize) -> bool {
        let due = threads < CROWD || self.skipped >= (self.idle_polls / 2).min(Self::LONGEST_SKIP);
        self.skipped = if due { 0 } else { self.skipped + 1 };
        due
    }

    fn may_skip(&self) -> bool {
        self.idle_polls >= 2
    }

    /// Takes what a poll found, and says whether the thread has been active since the last.
    pub fn note(&mut self, schedule: Schedule, awake: bool) -> bool {
        let active = std::mem::replace(&mut self.last, schedule) != schedule || awake;
        self.idle_polls = if active { 0 } else { self.idle_polls.saturating_add(1) };
        active
    }
}

/// Finds the idle threads of one process that have run.
#[derive(Debug, Default)]
pub struct Crowd {
    /// The constant is no more than this.
    ended_ns: Option<i64>,
    next_ns: u64,
}

impl Crowd {
    /// Makes each of them due. Says whether the others are sure not to have run.
    pub fn rouse<'a>(
        &mut self,
        now_ns: u64,
        clock_ns: impl Fn() -> Option<u64>,
        threads: impl Iterator<Item = (&'a mut Backoff, &'a dyn ThreadFiles)>,
    ) -> bool {
        if threads.size_hint().1.is_some_and(|count| count < CROWD) || now_ns < self.next_ns {
            return false;
        }
        let Some(before_ns) = clock_ns() else { return false };
        let (mut sum_ns, mut idle) = (0, Vec::new());
        for (backoff, files) in threads {
            let fresh = if backoff.may_skip() { None } else { files.schedule() };
            sum_ns += fresh.unwrap_or(backoff.last).cpu_ns as i64;
            idle.extend(backoff.may_skip().then_some((backoff, files)));
        }
        let is_explained = |sum_ns| self.ended_ns.is_some_and(|ns| before_ns as i64 - sum_ns <= ns);
        let mut reads = 0;
        for (backoff, files) in idle {
            if is_explained(sum_ns) {
                break;
            }
            reads += 1;
            if let Some(now) = files.schedule().filter(|&now| now != backoff.last) {
                sum_ns += now.cpu_ns as i64 - backoff.last.cpu_ns as i64;
                backoff.idle_polls = 0;
            }
        }
        let known_ns = self.ended_ns.filter(|_| is_explained(sum_ns)).unwrap_or(i64::MAX);
        self.ended_ns = clock_ns().map(|after_ns| known_ns.min(after_ns as i64 - sum_ns));
        self.next_ns = now_ns + reads * REST_NS;
        true
    }
}
