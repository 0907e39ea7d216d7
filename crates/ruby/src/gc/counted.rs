//! Collections from the collector's own counts, for when its writes are not watched.
//!
//! Each sample brings those counts. Ruby adds each pause to its clock as the pause ends, so the
//! clock's steps give each collection its time. A step that is longer than the time between the two
//! samples is mostly one pause, which the first sample fell into.

use stackbraid_profile::Collection;

use super::pauses::describe;
use super::state::Counts;

/// Counts that have grown by more than these are of memory that the collector has given up.
pub const MAX_MERGED: u64 = 100_000;
const MAX_STEP_NS: u64 = 3600 * 1_000_000_000;
/// Sweeping stands still while nothing is allocated. The rest then counts to the next collection.
const LONGEST_WAIT_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Counted {
    last: Option<(u64, Counts)>,
    current: Option<Collection>,
    unclaimed_ns: u64,
}

impl Counted {
    pub fn last_ns(&self) -> u64 {
        self.last.map_or(0, |(time_ns, _)| time_ns)
    }

    /// Takes counts that only later ones are measured from.
    pub fn skip(&mut self, time_ns: u64, counts: Counts) {
        self.last = Some((time_ns, counts));
    }

    /// Takes the counts of this moment, and returns the collections that have ended. Those up to
    /// number `given` have been dealt with.
    pub fn seen(&mut self, time_ns: u64, now: Counts, given: u64) -> Vec<Collection> {
        let (before_ns, before) = self.last.unwrap_or((time_ns, now));
        let begun = now.count.saturating_sub(self.current.as_ref().map_or(given, |it| it.count));
        let Some(step_ns) = now.clock_ns.checked_sub(before.clock_ns) else { return Vec::new() };
        if now.count < before.count || begun >= MAX_MERGED || step_ns > MAX_STEP_NS {
            return Vec::new();
        }
        self.skip(time_ns.max(before_ns), now);
        let is_one_pause =
            before.flags.is_collecting() && step_ns > time_ns.saturating_sub(before_ns);
        let has_just_begun = begun == 1 && now.flags.is_collecting() && now.flags.is_marking();
        self.unclaimed_ns += step_ns;
        if let Some(current) = &mut self.current
            && (begun == 0 || is_one_pause || has_just_begun)
        {
            current.pause_ns += std::mem::take(&mut self.unclaimed_ns);
            if is_one_pause {
                current.longest_pause_ns = current.longest_pause_ns.max(step_ns);
            }
        }
        let mut ended = Vec::new();
        if begun > 0 {
            let pause_ns = std::mem::take(&mut self.unclaimed_ns);
            let (count, collections, start_ns) = (now.count, begun, time_ns);
            let next = Collection { count, collections, start_ns, pause_ns, ..Default::default() };
            ended.extend(self.current.replace(next));
        }
        if let Some(current) = &mut self.current {
            // The reason is written just after the count, so the latest reading of it is the best.
            (current.major, current.reason) = describe(now.reason);
            let has_stalled =
                !now.flags.is_marking() && time_ns > current.start_ns + LONGEST_WAIT_NS;
            if !now.flags.is_collecting() && (now.flags.is_idle() || has_stalled) {
                ended.extend(self.current.take());
            }
        }
        ended
    }

    /// Ends the collection that is under way.
    pub fn finish(&mut self) -> Option<Collection> {
        self.current.take()
    }
}

#[cfg(test)]
mod tests {
    use super::super::state::Flags;
    use super::*;

    const MS: u64 = 1_000_000;
    const IDLE: u8 = 0;
    const MARKING: u8 = 1 | Flags::DURING_GC;
    const BETWEEN_SWEEPS: u8 = 2;

    /// Samples 4 ms apart, each with the count, the flags and the clock's milliseconds. Gives each
    /// entry's count, its number of collections, its time and its longest pause.
    fn entries(samples: &[(u64, u8, u64)]) -> Vec<[u64; 4]> {
        let (mut counted, mut all) = (Counted::default(), Vec::<Collection>::new());
        for (&(count, flags, clock_ms), index) in samples.iter().zip(0..) {
            let counts = Counts { count, flags: Flags(flags), reason: 0, clock_ns: clock_ms * MS };
            let given = all.last().map_or(samples[0].0, |last| last.count);
            all.extend(counted.seen(index * 4 * MS, counts, given));
        }
        all.extend(counted.finish());
        let figures =
            |it: Collection| [it.count, it.collections, it.pause_ns / MS, it.longest_pause_ns / MS];
        all.into_iter().map(figures).collect()
    }

    #[test]
    fn a_pause_longer_than_the_period_is_timed_and_sweeping_adds_to_its_collection() {
        let samples = [
            (7, IDLE, 100),
            (8, MARKING, 100),
            (8, MARKING, 100),
            (8, MARKING, 100),
            (8, BETWEEN_SWEEPS, 111),
            (8, BETWEEN_SWEEPS, 112),
            (9, MARKING, 113),
            (9, IDLE, 115),
        ];
        assert_eq!(entries(&samples), [[8, 1, 13, 11], [9, 1, 2, 0]]);
    }

    #[test]
    fn collections_between_two_samples_merge_and_keep_their_time() {
        let samples = [(1, IDLE, 0), (4, BETWEEN_SWEEPS, 2), (6, IDLE, 3)];
        assert_eq!(entries(&samples), [[4, 3, 2, 0], [6, 2, 1, 0]]);
    }

    #[test]
    fn counts_that_come_late_or_from_freed_memory_change_nothing() {
        let samples = [(5, IDLE, 10), (6, IDLE, 12), (5, IDLE, 10), (1 << 40, IDLE, 13)];
        assert_eq!(entries(&samples), [[6, 1, 2, 0]]);
    }
}
