//! Making one thread's times add up to its lifetime.
//!
//! The scheduler knows exactly how long a thread ran and how long it was ready; the rest it slept.
//! Where it slept is sampled, and each second's true total is shared out among the sleeps seen.

use std::rc::Rc;

use stackbraid_process::Schedule;
use stackbraid_profile::{Activity, Frame, State, ThreadKey, Weights, copy_stack};

use crate::context::ThreadStack;
use crate::output::Out;

const FLUSH_EVERY_NS: u64 = 1_000_000_000;
/// Sleep that no poll has met is held for a later poll to explain, up to this much.
const MAX_CARRIED_NS: u64 = 50_000_000;
/// Less time than this in the run queue is left to add up.
const SHORTEST_QUEUEING_NS: u64 = 1_000_000;
/// CPU time may show up this late: the scheduler adds it at its ticks, and ptrace finds threads by polling.
const LATE_NS: u64 = 100_000_000;

/// Time that is known to have passed in a state, but not where.
pub struct Unseen {
    pub start_ns: u64,
    pub state: State,
    pub length_ns: u64,
}

fn write(seen: &ThreadStack, start_ns: u64, state: State, wall_ns: u64, out: &mut Out<'_>) {
    let weights = Weights { wall_ns, ..Weights::default() };
    out.sample(seen.thread, start_ns, Activity { state, ..seen.activity }, weights, &seen.stack);
}

/// The sleeps that have been seen and not yet written.
#[derive(Default)]
pub struct Sleeps(Vec<(ThreadStack, std::ops::Range<u64>)>);

impl Sleeps {
    /// Notes a poll that stands for this span of time.
    pub fn note(&mut self, sleep: &ThreadStack, span: std::ops::Range<u64>) {
        match self.0.last_mut() {
            Some((last, seen)) if seen.end == span.start && last.is(sleep) => seen.end = span.end,
            _ => self.0.push((sleep.clone(), span)),
        }
    }

    pub fn seen_ns(&self) -> u64 {
        self.0.iter().map(|(_, seen)| seen.end - seen.start).sum()
    }

    /// Writes them, stretched or shrunk to last `total_ns` together.
    pub fn write(&mut self, total_ns: u64, out: &mut Out<'_>) {
        let scale = total_ns as f64 / self.seen_ns().max(1) as f64;
        for (sleep, span) in self.0.drain(..) {
            if total_ns > 0 {
                let wall_ns = ((span.end - span.start) as f64 * scale) as u64;
                write(&sleep, span.start, sleep.activity.state, wall_ns, out);
            }
        }
    }
}

pub struct ThreadTimes {
    began_ns: u64,
    polled_ns: u64,
    flushed_ns: u64,
    /// The scheduler's totals at the last poll.
    last: Schedule,
    /// How much they have grown since we began.
    scheduled: Schedule,
    /// What has been written of each kind of time.
    cpu_ns: u64,
    queued_ns: u64,
    asleep_ns: u64,
    sleeps: Sleeps,
    /// Where the thread was last seen, on or off the CPU.
    latest: Option<ThreadStack>,
}

impl ThreadTimes {
    pub fn new(began_ns: u64, first: Schedule) -> Self {
        let (polled_ns, flushed_ns, sleeps) = (began_ns, began_ns, Sleeps::default());
        Self {
            began_ns,
            polled_ns,
            flushed_ns,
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
        self.latest = Some(ThreadStack { thread, activity, stack });
    }

    /// How often the thread has been given a CPU since the last poll.
    pub fn switches_since(&self, schedule: Schedule) -> u64 {
        schedule.runs.saturating_sub(self.last.runs)
    }

    /// Notes a poll, and the sleep that it found.
    pub fn polled(
        &mut self,
        now_ns: u64,
        schedule: Schedule,
        sleep: Option<&ThreadStack>,
        out: &mut Out<'_>,
    ) {
        // A thread that calls `exec` takes over the first one's id, and brings totals of its own.
        let (last, longest_ns) = (self.last, now_ns.saturating_sub(self.polled_ns) + LATE_NS);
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
            self.sleeps.note(sleep, self.polled_ns..now_ns.max(self.polled_ns + 1));
            self.latest = Some(sleep.clone());
        }
        self.polled_ns = now_ns.max(self.polled_ns + 1);
    }

    /// A thread waits for a CPU where it was preempted or woken, which is near where it was last seen.
    fn write_queueing(&mut self, at_least_ns: u64, out: &mut Out<'_>) {
        let due = self.scheduled.queued_ns.saturating_sub(self.queued_ns);
        if due >= at_least_ns
            && let Some(latest) = &self.latest
        {
            write(latest, self.polled_ns, State::Runnable, due, out);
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

    pub fn is_flush_due(&self) -> bool {
        self.polled_ns >= self.flushed_ns + FLUSH_EVERY_NS
    }

    /// Writes the sleeps up to the last poll. Returns the sleep that none of them explains.
    pub fn flush(&mut self, out: &mut Out<'_>) -> Option<Unseen> {
        self.write_sleeps(self.polled_ns, out);
        let length_ns = self.unwritten_sleep_ns(self.polled_ns).saturating_sub(MAX_CARRIED_NS);
        self.asleep_ns += length_ns;
        let start_ns = std::mem::replace(&mut self.flushed_ns, self.polled_ns);
        (length_ns > 0).then_some(Unseen { start_ns, state: State::Blocked, length_ns })
    }

    /// Writes all that is left. Returns what no stack explains, and the CPU time that no sample saw.
    pub fn finish(mut self, ended_ns: u64, out: &mut Out<'_>) -> (Vec<Unseen>, u64) {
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
        let rests = rests.into_iter().filter(|&(_, rest)| rest > lifetime / 200);
        let unseen = |(state, length_ns)| Unseen { start_ns: self.flushed_ns, state, length_ns };
        (rests.map(unseen).collect(), unseen_cpu)
    }
}
