//! When each sample was taken.

use stackbraid_profile::Weights;

use crate::profile::RowId;

/// Past this many moments, short ones are merged, so that a long recording takes no more memory.
const MAX_MOMENTS: usize = 2_000_000;
const FINEST_GRAIN_NS: u64 = 1_000_000;
const COARSEST_GRAIN_NS: u64 = 3_600_000_000_000;

/// A timer sample or an interval.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub row: RowId,
    pub start_ns: u64,
    pub weights: Weights,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// By their start, once the profile is finished.
    pub moments: Vec<Moment>,
    /// For each process, where on the timeline its recording begins.
    pub offsets_ns: Vec<u64>,
    /// Moments shorter than this may stand for several. 0 if none were merged.
    pub grain_ns: u64,
    /// How many moments the last merging left.
    merged: usize,
}

impl Timeline {
    pub fn push(&mut self, moment: Moment) {
        self.push_within(moment, MAX_MOMENTS);
    }

    fn push_within(&mut self, moment: Moment, limit: usize) {
        // Each row needs a moment, so merging can't always make room.
        if self.moments.len() >= limit.max(self.merged / 4 * 5) {
            self.coarsen(self.grain_ns.max(FINEST_GRAIN_NS));
            while self.moments.len() > limit / 4 * 3 && self.grain_ns < COARSEST_GRAIN_NS {
                self.coarsen(self.grain_ns * 2);
            }
            self.merged = self.moments.len();
        }
        self.moments.push(moment);
    }

    /// Adds each short moment to an earlier one of its row, as if the rate had been lower.
    /// No row's sum changes.
    fn coarsen(&mut self, grain_ns: u64) {
        // A sample of allocations has no length.
        let length = |weights: &Weights| match weights.wall_ns {
            0 => grain_ns / 2,
            wall_ns => wall_ns,
        };
        let rows = self.moments.iter().map(|moment| moment.row as usize + 1).max().unwrap_or(0);
        // For each row's times and for its allocations: a moment that has room, and how full it
        // is, or 0 if there is none.
        let (mut unfilled, mut kept) = (vec![[(0u32, 0u64); 2]; rows], 0);
        for index in 0..self.moments.len() {
            let moment @ Moment { row, weights, .. } = self.moments[index];
            let slot = &mut unfilled[row as usize][usize::from(weights.wall_ns == 0)];
            let earlier = (length(&weights) < grain_ns && slot.1 > 0).then(|| std::mem::take(slot));
            let (place, filled_ns) = earlier.unwrap_or((kept as u32, 0));
            if earlier.is_some() {
                self.moments[place as usize].weights += weights;
            } else {
                self.moments[kept] = moment;
                kept += 1;
            }
            let filled_ns = filled_ns.saturating_add(length(&weights));
            if filled_ns < grain_ns {
                *slot = (place, filled_ns);
            }
        }
        self.moments.truncate(kept);
        self.grain_ns = grain_ns;
    }

    /// `rows` says what each row has become.
    pub fn renumber(&mut self, rows: &[RowId]) {
        self.moments.iter_mut().for_each(|moment| moment.row = rows[moment.row as usize]);
    }

    pub fn sort(&mut self) {
        self.moments.sort_unstable_by_key(|moment| (moment.start_ns, moment.row));
    }

    /// Where on the timeline a time of a process's own recording lies.
    pub fn place(&self, process: u32, time_ns: u64) -> u64 {
        time_ns.saturating_add(self.offsets_ns[process as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_timeline_stays_small_and_keeps_its_sums_and_its_phases() {
        const PERIOD_NS: u64 = 4_000_000;
        let mut timeline = Timeline::default();
        let weights = Weights { samples: 1, cpu_ns: PERIOD_NS, wall_ns: PERIOD_NS, allocations: 0 };
        for tick in 0..100_000 {
            // Rows 0 to 4 take turns in the first half, and rows 5 to 9 in the second.
            let row = tick % 5 + tick / 50_000 * 5;
            let start_ns = u64::from(tick) * PERIOD_NS;
            timeline.push_within(Moment { row, start_ns, weights }, 1000);
            assert!(timeline.moments.len() <= 1000);
        }
        for row in 0..10 {
            let moments = || timeline.moments.iter().filter(|moment| moment.row == row);
            assert_eq!(moments().map(|moment| moment.weights.samples).sum::<u64>(), 10_000);
            assert!(moments().all(|moment| (moment.start_ns < 50_000 * PERIOD_NS) == (row < 5)));
            assert!(moments().count() > 20);
        }
    }
}
