//! Making one thread's times add up to its lifetime.
//!
//! The scheduler knows exactly how long a thread ran and how long it was ready; the rest it slept.
//! Where it slept is sampled, and each second's true total is shared out among the sleeps seen.

use std::rc::Rc;

use stackbraid_process::Schedule;
use stackbraid_profile::{Activity, Frame, Stack, State, ThreadKey, Weights, copy_stack};

use crate::output::Out;

const SETTLE_EVERY_NS: u64 = 1_000_000_000;
/// Sleep that no look has met is held for a later look to explain, up to this much.
const MAX_CARRIED_NS: u64 = 50_000_000;
/// Less time than this in the run queue is left to add up.
const SHORTEST_QUEUEING_NS: u64 = 1_000_000;
/// CPU time may show up this late: the scheduler adds it at its ticks, and ptrace finds threads by polling.
const LATE_NS: u64 = 100_000_000;

/// Where a thread was seen.
#[derive(Clone)]
pub struct Sighting {
    pub thread: ThreadKey,
    pub activity: Activity,
    pub stack: Rc<Stack>,
}

impl Sighting {
    pub fn new(thread: ThreadKey, activity: Activity, stack: &[Rc<Frame>]) -> Self {
        Self { thread, activity, stack: Rc::new(stack.to_vec()) }
    }

    pub fn is(&self, other: &Self) -> bool {
        (self.thread, self.activity) == (other.thread, other.activity)
            && self.stack.iter().map(Rc::as_ptr).eq(other.stack.iter().map(Rc::as_ptr))
    }

    fn write(&self, start_ns: u64, state: State, wall_ns: u64, out: &mut Out<'_>) {
        let weights = Weights { wall_ns, ..Weights::default() };
        out.sample(
            self.thread,
            start_ns,
            Activity { state, ..self.activity },
            weights,
            &self.stack,
        );
    }
}

/// The sleeps that have been seen and not yet written.
#[derive(Default)]
pub struct Sleeps(Vec<(Sighting, std::ops::Range<u64>)>);

impl Sleeps {
    /// Notes a look that stands for this span of time.
    pub fn note(&mut self, sighting: &Sighting, span: std::ops::Range<u64>) {
        match self.0.last_mut() {
            Some((last, seen)) if seen.end == span.start && last.is(sighting) => {
                seen.end = span.end
            }
            _ => self.0.push((sighting.clone(), span)),
        }
    }

    pub fn seen_ns(&self) -> u64 {
        self.0.iter().map(|(_, seen)| seen.end - seen.start).sum()
    }

    /// Writes them, stretched or shrunk to last `total_ns` together.
    pub fn write(&mut self, total_ns: u64, out: &mut Out<'_>) {
        let scale = total_ns as f64 / self.seen_ns().max(1) as f64;
        for (sighting, seen) in self.0.drain(..).filter(|_| total_ns > 0) {
            sighting.write(
                seen.start,
                sighting.activity.state,
                ((seen.end - seen.start) as f64 * scale) as u64,
                out,
            );
        }
    }
}

pub struct Ledger {
    began_ns: u64,
    looked_ns: u64,
    settled_ns: u64,
    /// The scheduler's totals at the last look.
    last: Schedule,
    /// How much they have grown since the ledger began.
    scheduled: Schedule,
    /// What has been written of each kind of time.
    cpu_ns: u64,
    queued_ns: u64,
    asleep_ns: u64,
    sleeps: Sleeps,
    /// Where the thread was last seen, on or off the CPU.
    latest: Option<Sighting>,
}

impl Ledger {
    pub fn new(began_ns: u64, first: Schedule) -> Self {
        let (looked_ns, settled_ns, sleeps) = (began_ns, began_ns, Sleeps::default());
        Self {
            began_ns,
            looked_ns,
            settled_ns,
            last: first,
            scheduled: Schedule::default(),
            cpu_ns: 0,
            queued_ns: 0,
            asleep_ns: 0,
            sleeps,
            latest: None,
        }
    }

    /// Notes a timer sample, which its taker has written.
    pub fn sampled(
        &mut self,
        thread: ThreadKey,
        activity: Activity,
        frames: &[Rc<Frame>],
        cpu_ns: u64,
    ) {
        self.cpu_ns += cpu_ns;
        let mut stack = self.latest.take().map(|latest| latest.stack).unwrap_or_default();
        copy_stack(frames, Rc::make_mut(&mut stack));
        self.latest = Some(Sighting { thread, activity, stack });
    }

    /// How often the thread has been given a CPU since the last look.
    pub fn switches_since(&self, schedule: Schedule) -> u64 {
        schedule.runs.saturating_sub(self.last.runs)
    }

    /// Notes a look, and the sleep that it found.
    pub fn looked(
        &mut self,
        now_ns: u64,
        schedule: Schedule,
        sleep: Option<&Sighting>,
        out: &mut Out<'_>,
    ) {
        // A thread that calls `exec` takes over the first one's id, and brings totals of its own.
        let (last, longest_ns) = (self.last, now_ns.saturating_sub(self.looked_ns) + LATE_NS);
        if let Some(cpu_ns) = schedule.cpu_ns.checked_sub(last.cpu_ns)
            && let Some(queued_ns) = schedule.queued_ns.checked_sub(last.queued_ns)
            && cpu_ns <= longest_ns
        {
            self.scheduled.cpu_ns += cpu_ns;
            self.scheduled.queued_ns += queued_ns;
        }
        self.last = schedule;
        if self.latest.is_none() {
            self.latest = sleep.cloned();
        }
        self.write_queueing(SHORTEST_QUEUEING_NS, out);
        if let Some(sleep) = sleep {
            self.sleeps.note(sleep, self.looked_ns..now_ns.max(self.looked_ns + 1));
            self.latest = Some(sleep.clone());
        }
        self.looked_ns = now_ns.max(self.looked_ns + 1);
    }

    /// A thread waits for a CPU where it was preempted or woken, which is near where it was last seen.
    fn write_queueing(&mut self, at_least_ns: u64, out: &mut Out<'_>) {
        let due = self.scheduled.queued_ns.saturating_sub(self.queued_ns);
        if let Some(latest) = self.latest.as_ref().filter(|_| due >= at_least_ns) {
            latest.write(self.looked_ns, State::Runnable, due, out);
            self.queued_ns += due;
        }
    }

    /// Sleep up to `now_ns` that has not been written. A hypervisor's thefts count as CPU time to
    /// the timer but not to the scheduler, so the larger of the two is taken.
    fn unwritten_sleep_ns(&self, now_ns: u64) -> u64 {
        let awake = self.scheduled.cpu_ns.max(self.cpu_ns) + self.scheduled.queued_ns;
        now_ns.saturating_sub(self.began_ns + awake + self.asleep_ns)
    }

    fn write_sleeps(&mut self, now_ns: u64, out: &mut Out<'_>) {
        let seen = self.sleeps.seen_ns();
        let total = if seen == 0 {
            0
        } else {
            self.unwritten_sleep_ns(now_ns).min(2 * seen + MAX_CARRIED_NS)
        };
        self.sleeps.write(total, out);
        self.asleep_ns += total;
    }

    /// Writes the sleeps of the last second, if one has passed.
    pub fn settle(&mut self, thread: impl FnOnce(&mut Out<'_>) -> ThreadKey, out: &mut Out<'_>) {
        if self.looked_ns >= self.settled_ns + SETTLE_EVERY_NS {
            self.settle_now(thread, out);
        }
    }

    /// Writes the sleeps up to the last look.
    pub fn settle_now(
        &mut self,
        thread: impl FnOnce(&mut Out<'_>) -> ThreadKey,
        out: &mut Out<'_>,
    ) {
        self.write_sleeps(self.looked_ns, out);
        let excess = self.unwritten_sleep_ns(self.looked_ns).saturating_sub(MAX_CARRIED_NS);
        if excess > 0 {
            let thread = thread(out);
            out.unseen(thread, self.settled_ns, State::Blocked, excess);
            self.asleep_ns += excess;
        }
        self.settled_ns = self.looked_ns;
    }

    /// Writes all that is left. Returns the CPU time that the scheduler counted and no sample saw.
    pub fn close(
        mut self,
        ended_ns: u64,
        thread: impl FnOnce(&mut Out<'_>) -> ThreadKey,
        out: &mut Out<'_>,
    ) -> u64 {
        self.write_queueing(1, out);
        self.write_sleeps(ended_ns, out);
        let lifetime = ended_ns.saturating_sub(self.began_ns);
        let left = lifetime.saturating_sub(self.cpu_ns + self.queued_ns + self.asleep_ns);
        let unseen_cpu = self.scheduled.cpu_ns.saturating_sub(self.cpu_ns);
        let rests = [
            (State::Running, unseen_cpu.min(left)),
            (State::Blocked, left.saturating_sub(unseen_cpu)),
        ];
        // Rounding alone leaves a little, which would only clutter reports.
        let mut rests = rests.into_iter().filter(|&(_, rest)| rest > lifetime / 200).peekable();
        if rests.peek().is_some() {
            let thread = thread(out);
            rests.for_each(|(state, rest)| out.unseen(thread, self.settled_ns, state, rest));
        }
        unseen_cpu
    }
}
