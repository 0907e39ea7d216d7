//! A request or job, and where its time went.

use super::row::RowId;
use crate::{Activity, State, Weights};

/// A request this long is never missed. Shorter ones are only sampled, so their number is unknown.
pub const SLOW_REQUEST_NS: u64 = 50_000_000;

/// Where the time of a request or an endpoint went.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Spent {
    /// On a CPU, outside the collector.
    pub cpu_ns: u64,
    /// On a CPU, in the collector.
    pub gc_ns: u64,
    /// Preempted or throttled.
    pub waiting_for_cpu_ns: u64,
    /// Ready, while another thread had the GVL.
    pub waiting_for_gvl_ns: u64,
    /// Waiting for anything else.
    pub blocked_ns: u64,
}

impl Spent {
    /// Counts a sample or a row.
    pub fn add(&mut self, activity: Activity, weights: &Weights) {
        let sum = match activity.state {
            State::Running | State::RunningWithoutGvl if activity.gc.is_some() => &mut self.gc_ns,
            State::Running | State::RunningWithoutGvl => &mut self.cpu_ns,
            State::Runnable => &mut self.waiting_for_cpu_ns,
            State::WaitingForGvl => &mut self.waiting_for_gvl_ns,
            State::Blocked => &mut self.blocked_ns,
        };
        *sum = sum.saturating_add(weights.wall_ns);
    }

    /// Each part in the order of the fields.
    pub fn parts(&self) -> [u64; 5] {
        [self.cpu_ns, self.gc_ns, self.waiting_for_cpu_ns, self.waiting_for_gvl_ns, self.blocked_ns]
    }

    fn of_parts(parts: [u64; 5]) -> Self {
        let [cpu_ns, gc_ns, waiting_for_cpu_ns, waiting_for_gvl_ns, blocked_ns] = parts;
        Self { cpu_ns, gc_ns, waiting_for_cpu_ns, waiting_for_gvl_ns, blocked_ns }
    }

    /// All of it.
    pub fn total_ns(&self) -> u64 {
        self.parts().into_iter().fold(0, u64::saturating_add)
    }
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        *self = Self::of_parts(std::array::from_fn(|part| {
            self.parts()[part].saturating_add(other.parts()[part])
        }));
    }
}

/// A request or job that was seen.
#[derive(Debug, Default, Clone)]
pub struct SeenRequest {
    /// What `--request` calls it.
    pub id: u64,
    /// An index into a profile's `endpoints`.
    pub endpoint: u32,
    /// An index into a profile's `threads`.
    pub thread: usize,
    /// When it began, on the timeline.
    pub start_ns: u64,
    /// How long it was seen for.
    pub duration_ns: u64,
    /// False if the recording ended first.
    pub is_over: bool,
    /// Its path, if `record --values` stored that.
    pub path: Option<String>,
    /// Where its time went, within the selected span.
    pub spent: Spent,
    /// Its wall time in each row. Only the slowest requests have this.
    pub(super) rows: Vec<(RowId, u64)>,
}

impl SeenRequest {
    /// Shrinks its parts to fit its length. They are shares of a thread's time, and so less exact.
    pub(super) fn fit_parts(&mut self) {
        let (total_ns, length_ns) =
            (u128::from(self.spent.total_ns()), u128::from(self.duration_ns));
        if total_ns > length_ns {
            let fit = |ns: u64| (u128::from(ns) * length_ns / total_ns) as u64;
            self.spent = Spent::of_parts(self.spent.parts().map(fit));
            self.rows.iter_mut().for_each(|(_, ns)| *ns = fit(*ns));
        }
    }
}
