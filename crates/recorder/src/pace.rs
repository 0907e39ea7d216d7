//! How often to wake. Waking costs more than a sample does, but names vanish when code is collected or
//! a process exits, and a sleep is seen only while it lasts.

use std::ops::Range;

pub const MILLISECOND: u64 = 1_000_000;
/// While new code turns up, samples are read as they come, for this long.
const HURRY_NS: u64 = 30 * MILLISECOND;
/// The time between two polls of the threads that are not running. It varies, so as not to keep
/// step with periodic work.
const POLL_EVERY_NS: Range<u64> = 7 * MILLISECOND..13 * MILLISECOND;
/// When nothing has changed for this long, the polls are this many times further apart.
const CALM_AFTER_NS: u64 = 2000 * MILLISECOND;
const CALM_STRETCH: u64 = 3;

/// Checks that thin out with age: often while things change, and cheap for ever after.
pub fn next_check(born_ns: u64, now_ns: u64, longest_ns: u64) -> u64 {
    now_ns + (now_ns.saturating_sub(born_ns) / 8).min(longest_ns)
}

pub struct Pace {
    period_ns: u64,
    hurry_until_ns: u64,
    hurried_round_ns: u64,
    changed_ns: u64,
    next_poll_ns: u64,
}

impl Pace {
    pub fn new(period_ns: u64, now_ns: u64) -> Self {
        Self {
            period_ns,
            hurry_until_ns: 0,
            hurried_round_ns: 0,
            changed_ns: now_ns,
            next_poll_ns: 0,
        }
    }

    /// A thread has begun to sleep, or the processes or their mappings have changed.
    pub fn note_change(&mut self, now_ns: u64) {
        self.changed_ns = now_ns;
    }

    pub fn note_new_code(&mut self, now_ns: u64) {
        // A hurry that began with a new process keeps its speed.
        if now_ns >= self.hurry_until_ns {
            self.hurried_round_ns = self.period_ns.max(MILLISECOND);
        }
        (self.hurry_until_ns, self.changed_ns) = (now_ns + HURRY_NS, now_ns);
    }

    /// A process is so new that its runtime may start at any moment.
    pub fn note_young_process(&mut self, now_ns: u64) {
        self.note_new_code(now_ns);
        self.hurried_round_ns = MILLISECOND;
    }

    /// A poll that is almost due is taken now, which saves waking for it.
    pub fn is_poll_due(&self, now_ns: u64) -> bool {
        let early_ns = if now_ns > self.hurry_until_ns { POLL_EVERY_NS.start / 2 } else { 0 };
        now_ns + early_ns >= self.next_poll_ns
    }

    pub fn polled(&mut self, now_ns: u64) {
        let stretch = if now_ns > self.changed_ns + CALM_AFTER_NS { CALM_STRETCH } else { 1 };
        self.next_poll_ns = now_ns + stretch * fastrand::u64(POLL_EVERY_NS);
    }

    pub fn next_round_ns(&self, now_ns: u64) -> u64 {
        let hurried = (now_ns < self.hurry_until_ns).then(|| now_ns + self.hurried_round_ns);
        self.next_poll_ns.min(hurried.unwrap_or(u64::MAX))
    }
}
