//! One thread's life, as samples and waits that follow each other with no hole and no overlap.
//!
//! What is seen is held for a moment, until the scheduler's totals say how long it lasted.

use stackbraid_capture::Wait;
use stackbraid_process::Schedule;
use stackbraid_profile::{State, Weights};

use super::shares::{self, Kind, Seen, Times};
use crate::context::ThreadStack;

/// What is seen is held for this long, or while the thread stays in one wait for that long.
const WRITE_EVERY_NS: u64 = 500_000_000;
const WRITE_IDLE_EVERY_NS: u64 = 1_000_000_000;
/// Waiting that no poll has met is held for a later poll to explain, up to this much.
const MAX_CARRIED_NS: u64 = 20_000_000;
/// Where polls are further apart than twice this, timer samples say better where a thread is preempted.
const MAX_PREEMPTED_NS: u64 = 25_000_000;
/// CPU time may show up this late: the scheduler adds it at its ticks, and ptrace finds threads by polling.
const LATE_NS: u64 = 100_000_000;
/// The most CPU time that one switch hides from a timer, as on a virtual machine.
const SWITCH_NS: u64 = 50_000;

/// A stretch of the timeline.
pub struct Span {
    pub start_ns: u64,
    pub state: State,
    pub weights: Weights,
    /// `None` if the time is known to have passed in this state, but not where.
    pub stack: Option<ThreadStack>,
}

/// A wait that a poll found.
#[derive(Clone)]
pub struct Polled {
    pub wait: Wait,
    /// `None` if it was over before it could be copied.
    pub stack: Option<ThreadStack>,
}

pub struct Timeline {
    began_ns: u64,
    polled_ns: u64,
    written_ns: u64,
    /// The scheduler's totals at the last poll, and what that found.
    last: Schedule,
    last_wait: Option<Polled>,
    /// How much they have grown since we began. Our own pauses count as time in the run queue.
    scheduled: Schedule,
    /// The switches that have not yet been used to explain CPU time.
    switches: u64,
    /// Those since spans were last taken.
    recent_switches: u64,
    written: Times,
    seen: Vec<Seen>,
}

impl Timeline {
    pub fn new(began_ns: u64, first: Schedule) -> Self {
        Self {
            began_ns,
            polled_ns: began_ns,
            written_ns: began_ns,
            last: first,
            last_wait: None,
            scheduled: Schedule::default(),
            switches: 0,
            recent_switches: 0,
            written: Times::default(),
            seen: Vec::new(),
        }
    }

    pub fn began_ns(&self) -> u64 {
        self.began_ns
    }

    pub fn since_poll_ns(&self, now_ns: u64) -> u64 {
        now_ns.saturating_sub(self.polled_ns)
    }

    /// Notes a stack that a sampler took, and the time that it stands for.
    pub fn sampled(&mut self, time_ns: u64, kind: Kind, stack: ThreadStack, estimate_ns: u64) {
        self.seen.push(Seen {
            time_ns,
            kind,
            stack: Some(stack),
            estimate_ns,
            times: Times::default(),
        });
    }

    /// Notes a sample that keeps the CPU time which it came with, since that was counted.
    pub fn switched(&mut self, time_ns: u64, stack: ThreadStack, cpu_ns: u64) {
        let (kind, times) =
            (Kind::Sample { is_at_switch: true }, Times { cpu_ns, ..Times::default() });
        self.seen.push(Seen { time_ns, kind, stack: Some(stack), estimate_ns: 0, times });
    }

    /// Has a later wait stand in for those that were over before they could be copied.
    pub fn stand_in(&mut self, stack: &ThreadStack) {
        let polled = self.last_wait.iter_mut().map(|polled| &mut polled.stack);
        for missing in self.seen.iter_mut().map(|seen| &mut seen.stack).chain(polled) {
            missing.get_or_insert_with(|| stack.clone());
        }
    }

    /// Notes that the last sample held the thread up, which the scheduler counts as sleep.
    pub fn paused(&mut self, wall_ns: u64) {
        self.scheduled.queued_ns += wall_ns;
        if let Some(seen) = self.seen.last_mut() {
            seen.times.queued_ns += wall_ns;
        }
    }

    /// How often the thread has been given a CPU since the last poll.
    pub fn switches_since(&self, schedule: Schedule) -> u64 {
        schedule.runs.saturating_sub(self.last.runs)
    }

    /// Stands in for the polls that passed it over, up to a time at which it had not run. Returns
    /// that time, if there were any.
    pub fn stood_still_until(&mut self, time_ns: u64) -> Option<u64> {
        if time_ns <= self.polled_ns {
            return None;
        }
        self.polled(time_ns, self.last, Some(self.last_wait.clone()?));
        Some(time_ns)
    }

    /// Stands in for the polls that were left out up to `idle_ns`, in a thread that has run since.
    /// It had not left a CPU by then, so its new totals say how much earlier its sleep can have
    /// ended. Returns when it got its CPU.
    pub fn slept_until(&mut self, idle_ns: u64, schedule: Schedule) -> Option<u64> {
        if idle_ns <= self.polled_ns || schedule == self.last {
            return None;
        }
        let sleep = self.last_wait.clone()?;
        let ran_ns = idle_ns.saturating_sub(schedule.cpu_ns.saturating_sub(self.last.cpu_ns));
        let queued_ns =
            schedule.queued_ns.saturating_sub(self.last.queued_ns).min(self.since_poll_ns(ran_ns));
        self.polled(ran_ns - queued_ns, self.last, Some(sleep.clone()));
        self.note(ran_ns, &Polled { wait: Wait::Woken, ..sleep }, false).times.queued_ns +=
            queued_ns;
        self.polled_ns += queued_ns;
        Some(ran_ns)
    }

    /// Notes a poll, and the wait that it found.
    pub fn polled(&mut self, now_ns: u64, schedule: Schedule, wait: Option<Polled>) {
        let since_ns = self.since_poll_ns(now_ns);
        let has_run = schedule.runs != self.last.runs || schedule.cpu_ns != self.last.cpu_ns;
        // A thread that calls `exec` takes over the first one's id, and brings totals of its own.
        if let Some(cpu_ns) = schedule.cpu_ns.checked_sub(self.last.cpu_ns)
            && let Some(queued_ns) = schedule.queued_ns.checked_sub(self.last.queued_ns)
            && cpu_ns <= since_ns + LATE_NS
        {
            self.scheduled.cpu_ns += cpu_ns;
            self.scheduled.queued_ns += queued_ns;
            self.switches += self.switches_since(schedule);
            self.recent_switches += self.switches_since(schedule);
        }
        match (self.last_wait.take(), &wait) {
            (Some(last), Some(wait)) if !has_run && last.wait == wait.wait => {
                let times = &mut self.note(now_ns, wait, true).times;
                *if wait.wait == Wait::Asleep {
                    &mut times.asleep_ns
                } else {
                    &mut times.queued_ns
                } += since_ns;
            }
            // Each poll stands for half of the time before it and half of the time after it.
            (last, wait) => {
                let half_ns = |polled: &Polled| match polled.wait {
                    Wait::Preempted => (since_ns / 2).min(MAX_PREEMPTED_NS),
                    Wait::Asleep | Wait::Woken => since_ns / 2,
                };
                if let Some(last) = last {
                    self.note(self.polled_ns, &last, true).estimate_ns += half_ns(&last);
                }
                if let Some(wait) = wait {
                    self.note(now_ns, wait, false).estimate_ns += half_ns(wait);
                }
            }
        }
        (self.polled_ns, self.last, self.last_wait) = (now_ns.max(self.polled_ns), schedule, wait);
    }

    fn note(&mut self, time_ns: u64, Polled { wait, stack }: &Polled, goes_on: bool) -> &mut Seen {
        let kind = Kind::Wait(*wait);
        let earlier = self
            .seen
            .iter()
            .rposition(|seen| seen.kind == kind)
            .filter(|&index| goes_on && is_same(&self.seen[index].stack, stack));
        let index = earlier.unwrap_or_else(|| {
            let (stack, times) = (stack.clone(), Times::default());
            self.seen.push(Seen { time_ns, kind, stack, estimate_ns: 0, times });
            self.seen.len() - 1
        });
        &mut self.seen[index]
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        let has_moved = self.seen.len() > 1 || self.recent_switches > 0;
        let every_ns = if has_moved { WRITE_EVERY_NS } else { WRITE_IDLE_EVERY_NS };
        now_ns >= self.written_ns + every_ns
    }

    /// The samples alone, for a thread whose waits are not kept. Each ends when it was taken, if it can.
    pub fn take_samples(&mut self, now_ns: u64) -> Vec<Span> {
        shares::share_cpu(&mut self.seen, u64::MAX);
        let mut spans = Vec::new();
        for Seen { time_ns, kind, stack, times, .. } in std::mem::take(&mut self.seen) {
            if matches!(kind, Kind::Sample { .. }) {
                let idle_ns = time_ns.saturating_sub(times.cpu_ns + self.end_ns());
                self.written.asleep_ns += idle_ns;
                self.lay(
                    kind,
                    stack,
                    Times { cpu_ns: times.cpu_ns, ..Times::default() },
                    &mut spans,
                );
            }
        }
        self.written_ns = now_ns;
        spans
    }

    /// All up to the last poll. A later sample may still stand for `unclaimed_ns` of CPU time.
    /// `own_share` is as in [`shares::share_waits`].
    pub fn take(&mut self, unclaimed_ns: u64, own_share: f64) -> Vec<Span> {
        let carried =
            Times { cpu_ns: unclaimed_ns, queued_ns: MAX_CARRIED_NS, asleep_ns: MAX_CARRIED_NS };
        self.take_but(carried, 0, own_share)
    }

    /// All that is left. `schedule` has the thread's last totals, if they could still be read.
    pub fn finish(
        mut self,
        ended_ns: u64,
        schedule: Option<Schedule>,
        own_share: f64,
    ) -> Vec<Span> {
        // Without them, a thread that was not waiting has only its samples: the rest may be CPU time.
        if let Some(schedule) = schedule.or(self.last_wait.as_ref().map(|_| self.last)) {
            let wait = self.last_wait.clone().filter(|_| schedule == self.last);
            self.polled(ended_ns, schedule, wait);
        }
        // Rounding alone leaves a little, which would only clutter reports.
        self.take_but(Times::default(), (self.polled_ns - self.began_ns) / 200, own_share)
    }

    /// Where the last span ends.
    fn end_ns(&self) -> u64 {
        self.began_ns + self.written.total_ns()
    }

    /// What is neither written nor shared out yet. A hypervisor's thefts count as CPU time to the timer
    /// but not to the scheduler, whose totals also come late, so the larger of the two is taken.
    fn due(&self) -> Times {
        let given: Times = [self.written, shares::sum(&self.seen)].into_iter().sum();
        let room_ns = (self.polled_ns - self.began_ns).saturating_sub(given.total_ns());
        let cpu_ns = self.scheduled.cpu_ns.saturating_sub(given.cpu_ns).min(room_ns);
        let queued_ns =
            self.scheduled.queued_ns.saturating_sub(given.queued_ns).min(room_ns - cpu_ns);
        Times { cpu_ns, queued_ns, asleep_ns: room_ns - cpu_ns - queued_ns }
    }

    fn take_but(&mut self, carried: Times, least_ns: u64, own_share: f64) -> Vec<Span> {
        self.seen.sort_by_key(|seen| seen.time_ns);
        let last_ns = self.seen.last().map_or(0, |seen| seen.time_ns).max(self.polled_ns);
        let room_ns = last_ns.saturating_sub(self.end_ns() + shares::sum(&self.seen).total_ns());
        shares::share_cpu(&mut self.seen, room_ns + carried.cpu_ns);
        let hidden_ns = self.due().cpu_ns.saturating_sub(carried.cpu_ns);
        shares::share_switching(&mut self.seen, hidden_ns.min(self.switches * SWITCH_NS));
        let is_explained = self.due().cpu_ns <= carried.cpu_ns;
        if is_explained {
            self.switches = 0;
        }
        let due = self.due();
        shares::share_waits(
            &mut self.seen,
            due,
            carried,
            std::mem::take(&mut self.recent_switches),
            own_share,
        );

        // What switches may have hidden waits for a sample at a switch, which is rare.
        let hidden_ns =
            if least_ns > 0 { 0 } else { (self.switches * SWITCH_NS).min(MAX_CARRIED_NS) };
        let (due, rest) = (self.due(), |due_ns: u64, carried_ns| {
            Some(due_ns.saturating_sub(carried_ns))
                .filter(|&rest_ns| rest_ns > least_ns)
                .unwrap_or(0)
        });
        let unseen = Times {
            cpu_ns: rest(due.cpu_ns, carried.cpu_ns + hidden_ns),
            queued_ns: rest(due.queued_ns, 2 * carried.queued_ns),
            asleep_ns: rest(due.asleep_ns, carried.asleep_ns),
        };
        if unseen.cpu_ns > 0 {
            self.switches = 0;
        }
        let mut spans = Vec::new();
        for Seen { kind, stack, times, .. } in std::mem::take(&mut self.seen) {
            self.lay(kind, stack, times, &mut spans);
        }
        self.lay(Kind::Wait(Wait::Asleep), None, unseen, &mut spans);
        self.written_ns = self.polled_ns;
        spans
    }

    /// Appends a span for each kind of time.
    fn lay(&mut self, kind: Kind, stack: Option<ThreadStack>, times: Times, spans: &mut Vec<Span>) {
        let (own, mut start_ns) = (stack.as_ref().map(|stack| stack.activity.state), self.end_ns());
        let is_sample = matches!(kind, Kind::Sample { .. });
        for (state, wall_ns, is_cpu) in [
            (own.unwrap_or(State::Running), times.cpu_ns, true),
            (own.unwrap_or(State::Blocked), times.asleep_ns, false),
            (State::Runnable, times.queued_ns, false),
        ] {
            let (samples, cpu_ns) = if is_cpu { (is_sample.into(), wall_ns) } else { (0, 0) };
            match spans.last_mut() {
                _ if wall_ns == 0 && samples == 0 => {}
                Some(last) if !is_cpu && last.state == state && is_same(&last.stack, &stack) => {
                    last.weights.wall_ns += wall_ns;
                }
                _ => {
                    let weights = Weights { samples, cpu_ns, wall_ns, ..Weights::default() };
                    spans.push(Span { start_ns, state, weights, stack: stack.clone() });
                }
            }
            start_ns += wall_ns;
        }
        self.written = [self.written, times].into_iter().sum();
    }
}

fn is_same(one: &Option<ThreadStack>, other: &Option<ThreadStack>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.is(other),
        _ => one.is_none() && other.is_none(),
    }
}
