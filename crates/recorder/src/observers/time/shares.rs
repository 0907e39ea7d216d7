//! Sharing a thread's true times out among the stacks that it was seen in.
//!
//! The scheduler knows exactly how long a thread ran and how long it was ready; the rest it slept.
//! Where it did so is sampled. A wait that two polls met has surely lasted from one to the other, so
//! only the rest is stretched or shrunk to fit.

use stackbraid_capture::Wait;

use crate::context::ThreadStack;

/// Sampling alone may miss this much of a kind of time, or all but a third of it.
const MAX_STRETCH: u64 = 3;
const MAX_MISSED_NS: u64 = 30_000_000;
/// From our waking until we look at a thread.
const LOOK_NS: u64 = 100_000;
/// Less time than this in the run queue is left to add up.
const SHORTEST_QUEUEING_NS: u64 = 1_000_000;

/// Time by its kind.
#[derive(Debug, Default, Clone, Copy)]
pub struct Times {
    pub cpu_ns: u64,
    pub queued_ns: u64,
    pub asleep_ns: u64,
}

impl Times {
    pub fn total_ns(self) -> u64 {
        self.cpu_ns + self.queued_ns + self.asleep_ns
    }
}

impl std::iter::Sum for Times {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, times| Self {
            cpu_ns: sum.cpu_ns + times.cpu_ns,
            queued_ns: sum.queued_ns + times.queued_ns,
            asleep_ns: sum.asleep_ns + times.asleep_ns,
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A timer sample.
    Sample {
        /// It is in a system call in which threads sleep.
        is_at_switch: bool,
    },
    Wait(Wait),
}

/// A sample, or a wait that was seen.
pub struct Seen {
    pub time_ns: u64,
    pub kind: Kind,
    /// `None` for a wait that was over before it could be copied.
    pub stack: Option<ThreadStack>,
    /// The time that it stands for by chance.
    pub estimate_ns: u64,
    /// What is sure, and then also its share.
    pub times: Times,
}

pub fn sum(seen: &[Seen]) -> Times {
    seen.iter().map(|seen| seen.times).sum()
}

/// Gives each its part of `total_ns` by its weight. Nothing is given if none has any.
fn share(
    seen: &mut [Seen],
    total_ns: u64,
    weight: impl Fn(&Seen) -> u64,
    field: impl Fn(&mut Times) -> &mut u64,
) {
    let (mut left_ns, mut weights) = (total_ns, seen.iter().map(&weight).sum::<u64>());
    for seen in seen {
        let own = weight(seen);
        if own > 0 {
            let part_ns = (u128::from(left_ns) * u128::from(own) / u128::from(weights)) as u64;
            *field(&mut seen.times) += part_ns;
            (left_ns, weights) = (left_ns - part_ns, weights - own);
        }
    }
}

/// Every sample gets the same, whatever it came with: the time since the last was spent elsewhere.
pub fn share_cpu(seen: &mut [Seen], room_ns: u64) {
    let is_sample = |seen: &Seen| matches!(seen.kind, Kind::Sample { .. }) && seen.estimate_ns > 0;
    let total_ns: u64 = seen.iter().filter(|it| is_sample(it)).map(|it| it.estimate_ns).sum();
    share(seen, total_ns.min(room_ns), |seen| is_sample(seen).into(), |times| &mut times.cpu_ns);
}

/// A timer stands still while its thread is switched out and in, which the scheduler counts as CPU time.
pub fn share_switching(seen: &mut [Seen], total_ns: u64) {
    let weight = |seen: &Seen| (seen.kind == Kind::Sample { is_at_switch: true }).into();
    share(seen, total_ns, weight, |times| &mut times.cpu_ns);
}

/// Shares out sleep and time in the run queue, as far as the waits that were seen can explain them.
/// `own_share` is the share of the time for which we run at moments that no target chose.
pub fn share_waits(seen: &mut [Seen], due: Times, carried: Times, switches: u64, own_share: f64) {
    let Times { asleep_ns, queued_ns, .. } = due;
    let estimate =
        |seen: &Seen, wait| if seen.kind == Kind::Wait(wait) { seen.estimate_ns } else { 0 };
    let [asleep, woken, preempted] = [Wait::Asleep, Wait::Woken, Wait::Preempted]
        .map(|wait| seen.iter().map(|seen| estimate(seen, wait)).sum::<u64>());
    // A thread that shares our CPU may be woken while we look, so some of these were still asleep.
    let woken_asleep = asleep_ns.saturating_sub(asleep).min(woken).min(switches * LOOK_NS);
    let part = |seen: &Seen, of_woken: u64| {
        (estimate(seen, Wait::Woken) as f64 * of_woken as f64 / woken.max(1) as f64) as u64
    };
    let before = sum(seen).queued_ns;
    share(
        seen,
        asleep_ns.min(MAX_STRETCH * (asleep + woken_asleep) + MAX_MISSED_NS),
        |seen| estimate(seen, Wait::Asleep) + part(seen, woken_asleep),
        |times| &mut times.asleep_ns,
    );
    // One that two polls met may also have filled the time up to the polls around them.
    let long = seen.iter().filter(|seen| seen.times.queued_ns > 0);
    let long_ns = long.map(|seen| estimate(seen, Wait::Preempted)).sum::<u64>();
    share(
        seen,
        queued_ns.min((MAX_STRETCH * (preempted + woken - woken_asleep) + long_ns) / 2),
        |seen| estimate(seen, Wait::Preempted) + part(seen, woken - woken_asleep),
        |times| &mut times.queued_ns,
    );
    let mut left_ns =
        (queued_ns - (sum(seen).queued_ns - before)).saturating_sub(carried.queued_ns);
    // Beyond what we can have caused by chance, we were woken by what the thread did, such as a fork.
    let by_chance_ns = (sum(seen).cpu_ns as f64 * own_share / (1.0 - own_share)) as u64;
    let seen_queueing = |seen: &Seen| match seen.kind {
        Kind::Wait(Wait::Woken | Wait::Preempted) => seen.estimate_ns,
        Kind::Sample { is_at_switch: true } => seen.times.cpu_ns,
        _ => 0,
    };
    let at_switches_ns = left_ns.saturating_sub(by_chance_ns);
    let at_switches_ns =
        at_switches_ns.min(MAX_STRETCH * seen.iter().map(seen_queueing).sum::<u64>());
    share(seen, at_switches_ns, seen_queueing, |times| &mut times.queued_ns);
    left_ns -= at_switches_ns;
    spread_queueing(seen, left_ns);
}

/// No poll sees the queueing that we cause ourselves, which is mostly wherever the thread is active.
fn spread_queueing(seen: &mut [Seen], total_ns: u64) {
    let is_active = |seen: &Seen| seen.kind != Kind::Wait(Wait::Asleep);
    let has_active = seen.iter().any(is_active);
    let weight = |seen: &Seen| match seen.kind {
        _ if seen.stack.is_none() || is_active(seen) != has_active => 0,
        Kind::Sample { .. } => seen.times.cpu_ns,
        Kind::Wait(_) => seen.estimate_ns,
    };
    let scale = total_ns as f64 / seen.iter().map(weight).sum::<u64>().max(1) as f64;
    let mut due_ns = 0;
    for seen in seen {
        due_ns += (weight(seen) as f64 * scale) as u64;
        if due_ns >= SHORTEST_QUEUEING_NS {
            seen.times.queued_ns += std::mem::take(&mut due_ns);
        }
    }
}
