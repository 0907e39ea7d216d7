//! When each sample was taken.

use std::num::NonZeroU32;

use super::row::RowId;
use crate::Weights;

/// Past this many samples, short ones are merged, so that a long recording takes no more memory.
const MAX_SAMPLES: usize = 2_000_000;
const FINEST_RESOLUTION_NS: u64 = 1_000_000;
const COARSEST_RESOLUTION_NS: u64 = 3_600_000_000_000;

/// A timer sample or an interval.
#[derive(Debug, Clone, Copy)]
pub struct TimelineSample {
    /// The row that it counts for.
    pub row: RowId,
    /// When it began. Several recordings are laid end to end.
    pub start_ns: u64,
    /// What it stands for.
    pub weights: Weights,
    /// One more than its request's index, which fits in the padding.
    request: Option<NonZeroU32>,
}

impl TimelineSample {
    pub(super) fn new(row: RowId, start_ns: u64, weights: Weights, request: Option<usize>) -> Self {
        let request = request.and_then(|index| NonZeroU32::new(index as u32 + 1));
        Self { row, start_ns, weights, request }
    }

    /// Its request, as an index into a profile's `requests`. Samples of several that were merged have none.
    pub fn request(&self) -> Option<usize> {
        self.request.map(|number| number.get() as usize - 1)
    }
}

/// The samples of a profile, in order of time.
#[derive(Debug, Default)]
pub struct Timeline {
    /// By their start, once the profile is finished.
    pub samples: Vec<TimelineSample>,
    /// For each process, where on the timeline its recording begins.
    pub offsets_ns: Vec<u64>,
    /// Samples shorter than this may stand for several. 0 if none were merged.
    pub resolution_ns: u64,
    /// How many samples the last merging left.
    merged: usize,
}

impl Timeline {
    pub(super) fn push(&mut self, sample: TimelineSample) {
        self.push_within(sample, MAX_SAMPLES);
    }

    fn push_within(&mut self, sample: TimelineSample, limit: usize) {
        // Each row needs a sample, so merging can't always make room.
        if self.samples.len() >= limit.max(self.merged / 4 * 5) {
            self.coarsen(self.resolution_ns.max(FINEST_RESOLUTION_NS));
            while self.samples.len() > limit / 4 * 3 && self.resolution_ns < COARSEST_RESOLUTION_NS
            {
                self.coarsen(self.resolution_ns * 2);
            }
            self.merged = self.samples.len();
        }
        self.samples.push(sample);
    }

    /// Adds each short sample to an earlier one of its row, as if the rate had been lower.
    /// No row's sum changes.
    fn coarsen(&mut self, resolution_ns: u64) {
        // A sample of allocations has no length.
        let length = |weights: &Weights| match weights.wall_ns {
            0 => resolution_ns / 2,
            wall_ns => wall_ns,
        };
        let rows = self.samples.iter().map(|sample| sample.row as usize + 1).max().unwrap_or(0);
        // For each row's times and for its allocations: a sample that has room, and how full it
        // is, or 0 if there is none.
        let (mut unfilled, mut kept) = (vec![[(0u32, 0u64); 2]; rows], 0);
        for index in 0..self.samples.len() {
            let sample @ TimelineSample { row, weights, .. } = self.samples[index];
            let slot = &mut unfilled[row as usize][usize::from(weights.wall_ns == 0)];
            let earlier =
                (length(&weights) < resolution_ns && slot.1 > 0).then(|| std::mem::take(slot));
            let (place, filled_ns) = earlier.unwrap_or((kept as u32, 0));
            if earlier.is_some() {
                let merged = &mut self.samples[place as usize];
                merged.weights += weights;
                merged.request.take_if(|request| Some(*request) != sample.request);
            } else {
                self.samples[kept] = sample;
                kept += 1;
            }
            let filled_ns = filled_ns.saturating_add(length(&weights));
            if filled_ns < resolution_ns {
                *slot = (place, filled_ns);
            }
        }
        self.samples.truncate(kept);
        self.resolution_ns = resolution_ns;
    }

    /// `rows` says what each row has become, if it is still there.
    pub(super) fn renumber(&mut self, rows: &[Option<RowId>]) {
        self.samples.retain_mut(|one| rows[one.row as usize].map(|row| one.row = row).is_some());
    }

    /// `kept` has the old indexes of the requests that are left, in order.
    pub(super) fn keep_requests(&mut self, kept: &[usize]) {
        for one in &mut self.samples {
            let request = one.request().and_then(|index| kept.binary_search(&index).ok());
            *one = TimelineSample::new(one.row, one.start_ns, one.weights, request);
        }
    }

    pub(super) fn sort(&mut self) {
        self.samples.sort_unstable_by_key(|sample| (sample.start_ns, sample.row));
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
        let weights =
            Weights { samples: 1, cpu_ns: PERIOD_NS, wall_ns: PERIOD_NS, ..Weights::default() };
        for tick in 0..100_000 {
            // Rows 0 to 4 take turns in the first half, and rows 5 to 9 in the second.
            let row = tick % 5 + tick / 50_000 * 5;
            let start_ns = u64::from(tick) * PERIOD_NS;
            timeline.push_within(TimelineSample::new(row, start_ns, weights, None), 1000);
            assert!(timeline.samples.len() <= 1000);
        }
        for row in 0..10 {
            let samples = || timeline.samples.iter().filter(|sample| sample.row == row);
            assert_eq!(samples().map(|sample| sample.weights.samples).sum::<u64>(), 10_000);
            assert!(samples().all(|sample| (sample.start_ns < 50_000 * PERIOD_NS) == (row < 5)));
            assert!(samples().count() > 20);
        }
    }
}
