//! Sampling one thread: by a copy at a tick, or by a timer if it must not be stopped.

use std::io;

use stackbraid_process::{Backoff, Schedule};
use stackbraid_snapshot::{Snapshot, Tid};

use super::switches::SwitchCost;
use super::thread::{Found, Tracee};
use super::timer::Timer;
use crate::{EventKind, SampledCpu, Wait};

/// A moment at which threads are sampled.
#[derive(Clone, Copy)]
pub struct Tick {
    /// When we last woke.
    pub woke_ns: u64,
    /// The mean time between two ticks, as they really come.
    pub period_ns: u64,
    /// After this much CPU time a thread should have had a sample.
    pub overdue_ns: u64,
    /// The most CPU time that a sample may stand for.
    pub longest_ns: u64,
}

pub struct Watched {
    pub tracee: Tracee,
    pub backoff: Backoff,
    /// What samples it in our place.
    pub timer: Option<Timer>,
    /// The thread's CPU time up to which samples have been given weight.
    pub sampled_ns: u64,
    /// Its count of runs at the last copy, and the CPU time of switches that no sample stands for.
    runs: u64,
    switching_ns: u64,
    pub switch_cost: SwitchCost,
}

impl Watched {
    /// `before` are the totals that belong to no sample.
    pub fn new(tracee: Tracee, before: Schedule) -> Self {
        let (sampled_ns, runs, backoff) = (before.cpu_ns, before.runs, Backoff::default());
        Self {
            tracee,
            backoff,
            timer: None,
            sampled_ns,
            runs,
            switching_ns: 0,
            switch_cost: SwitchCost::default(),
        }
    }

    /// What a copy stands for: CPU time only if the thread was on a CPU at the tick.
    ///
    /// But no stop finds a thread running as it falls asleep or is woken. That time is counted by its
    /// switches and kept from other samples, until a copy finds the thread woken.
    pub fn weigh(&mut self, found: Found, tick: Tick) -> impl Iterator<Item = EventKind> + use<> {
        let Found { wait, is_in_wait, before, after, held_ns } = found;
        if wait == Some(Wait::Woken) && is_in_wait {
            self.switch_cost.woke_and_stopped(after.cpu_ns.saturating_sub(before.cpu_ns));
        }
        // Our stop is one of them.
        let switches = after.runs.saturating_sub(std::mem::replace(&mut self.runs, after.runs + 1));
        let unsampled_ns = after.cpu_ns.saturating_sub(self.sampled_ns);
        self.switching_ns += switches * self.switch_cost.each_ns();
        self.switching_ns = self.switching_ns.min(tick.longest_ns).min(unsampled_ns);
        if wait.is_none() && is_in_wait {
            self.switching_ns = self.switching_ns.saturating_sub(tick.period_ns);
        }
        let running_ns = unsampled_ns - self.switching_ns;
        let is_running = match wait {
            None => unsampled_ns > 0,
            // On a busy machine few ticks may find it running, and it was running here a moment ago.
            Some(Wait::Preempted) => running_ns >= tick.overdue_ns,
            Some(_) => false,
        };
        let sample = if is_running {
            self.sampled_ns += running_ns;
            Some(EventKind::Sampled(SampledCpu::Estimated(running_ns.clamp(1, tick.longest_ns))))
        } else if is_in_wait && self.switching_ns >= tick.period_ns {
            self.sampled_ns += self.switching_ns;
            Some(EventKind::Sampled(SampledCpu::Switching(std::mem::take(&mut self.switching_ns))))
        } else {
            None
        };
        // No tick comes while we wait for it to get a CPU.
        let wall_ns =
            tick.period_ns + after.queued_ns.saturating_sub(before.queued_ns).min(held_ns);
        let queued = wait.filter(|&wait| wait != Wait::Asleep);
        queued.map(|wait| EventKind::Queued { wait, wall_ns }).into_iter().chain(sample)
    }

    /// The next sample that its timer has taken.
    pub fn next_timed(&mut self, now: Schedule) -> Option<(EventKind, Snapshot)> {
        let timer = self.timer.as_mut()?;
        self.sampled_ns = now.cpu_ns;
        Some((EventKind::Sampled(SampledCpu::Estimated(timer.period_ns)), timer.next()?))
    }
}

/// Opens timers, until the kernel has refused one.
#[derive(Default)]
pub struct Timers {
    are_denied: bool,
}

impl Timers {
    pub fn open(&mut self, tid: Tid, period_ns: u64) -> Option<Timer> {
        if self.are_denied {
            return None;
        }
        let opened = Timer::open(tid, period_ns);
        self.are_denied =
            opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        opened.ok()
    }
}
