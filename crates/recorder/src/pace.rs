//! How often to wake. Waking costs more than a sample does, but names vanish when code is collected or
//! a process exits, and a sleep is seen only while it lasts.

use std::ops::Range;

use stackbraid_capture::Ticks;

pub const MILLISECOND: u64 = 1_000_000;
/// While new code turns up, samples are read as they come, for this long.
const HURRY_NS: u64 = 30 * MILLISECOND;
/// The mean time between two polls of the threads that are not running.
const POLL_EVERY_NS: u64 = 10 * MILLISECOND;
/// A higher rate samples waits more often too, for this long after a new one was found.
const WAITS_FOLLOW_RATE_NS: u64 = 100 * MILLISECOND;
/// When nothing has changed for this long, the polls are this many times further apart.
const CALM_AFTER_NS: u64 = 2000 * MILLISECOND;
const CALM_STRETCH: u64 = 3;
/// While every thread sleeps and the sampler would wake us, polls are this far apart.
const IDLE_POLL_EVERY_NS: u64 = 200 * MILLISECOND;
const OWN_SHARE_OVER_NS: f64 = 500e6;

pub struct Pace {
    period_ns: u64,
    hurry_until_ns: u64,
    hurried_round_ns: u64,
    changed_ns: u64,
    new_wait_ns: u64,
    polls: Ticks,
    /// The time in rounds that found no change, and all time. The older a round, the less it counts.
    busy_ns: f64,
    all_ns: f64,
    round_end_ns: u64,
    has_changed: bool,
}

/// The time between two polls varies, so as not to keep step with periodic work.
fn varied(mean_ns: u64) -> u64 {
    fastrand::u64(mean_ns / 2..mean_ns * 3 / 2)
}

impl Pace {
    pub fn new(period_ns: u64, now_ns: u64) -> Self {
        Self {
            period_ns,
            hurry_until_ns: 0,
            hurried_round_ns: 0,
            changed_ns: now_ns,
            new_wait_ns: 0,
            polls: Ticks::default(),
            busy_ns: 0.0,
            all_ns: 1.0,
            round_end_ns: now_ns,
            has_changed: false,
        }
    }

    pub fn note_new_wait(&mut self, now_ns: u64) {
        (self.new_wait_ns, self.changed_ns) = (now_ns, now_ns);
    }

    /// The processes or their mappings have changed.
    pub fn note_change(&mut self, now_ns: u64) {
        (self.changed_ns, self.has_changed) = (now_ns, true);
    }

    /// Takes a round's span. Returns the share of the time that has lately gone into rounds which
    /// no target set off.
    pub fn end_round(&mut self, round_ns: Range<u64>) -> f64 {
        self.polls.catch_up(round_ns.end);
        let passed_ns =
            (round_ns.end - std::mem::replace(&mut self.round_end_ns, round_ns.end)) as f64;
        let kept = (-passed_ns / OWN_SHARE_OVER_NS).exp();
        let busy_ns =
            if std::mem::take(&mut self.has_changed) { 0 } else { round_ns.end - round_ns.start };
        self.busy_ns = kept * self.busy_ns + busy_ns as f64;
        self.all_ns = kept * self.all_ns + passed_ns;
        (self.busy_ns / self.all_ns).min(0.99)
    }

    pub fn note_new_code(&mut self, now_ns: u64) {
        // A hurry that began with a new process keeps its speed.
        if now_ns >= self.hurry_until_ns {
            self.hurried_round_ns = self.period_ns.max(MILLISECOND);
        }
        self.hurry_until_ns = now_ns + HURRY_NS;
    }

    /// Has rounds come as fast as they may, for a moment.
    pub fn hurry(&mut self, now_ns: u64) {
        self.note_new_code(now_ns);
        (self.hurried_round_ns, self.changed_ns) = (MILLISECOND, now_ns);
    }

    /// When the poll was due, if it is to be taken now.
    pub fn due_poll(&mut self, now_ns: u64) -> Option<u64> {
        self.polls.is_due(now_ns).then_some(self.polls.due_ns)
    }

    /// The same in the middle of a round, when we can't be late for lack of a CPU.
    pub fn is_poll_due_while_busy(&mut self, now_ns: u64) -> bool {
        self.polls.catch_up(now_ns)
    }

    pub fn polled(&mut self, now_ns: u64) {
        let mean_ns = if now_ns > self.changed_ns + CALM_AFTER_NS {
            CALM_STRETCH * POLL_EVERY_NS
        } else if now_ns < self.new_wait_ns + WAITS_FOLLOW_RATE_NS {
            (self.period_ns * 5 / 2).clamp(MILLISECOND, POLL_EVERY_NS)
        } else {
            POLL_EVERY_NS
        };
        self.polls.due_ns = now_ns + varied(mean_ns);
    }

    /// Leaves out the polls that could find nothing new.
    pub fn idle(&mut self, now_ns: u64) {
        self.polls.due_ns = now_ns + IDLE_POLL_EVERY_NS;
    }

    /// Takes them up again, since a thread ran at this time. They fall as if they had never stopped,
    /// or they would keep step with that thread. Returns when the last would have been.
    pub fn resume(&mut self, activity_ns: u64) -> u64 {
        let gap_ns = varied(POLL_EVERY_NS);
        let due_ns = activity_ns + fastrand::u64(..gap_ns);
        self.polls.due_ns = self.polls.due_ns.min(due_ns);
        due_ns - gap_ns
    }

    pub fn next_round_ns(&self, now_ns: u64) -> u64 {
        let hurried = (now_ns < self.hurry_until_ns).then(|| now_ns + self.hurried_round_ns);
        self.polls.due_ns.min(hurried.unwrap_or(u64::MAX))
    }
}
