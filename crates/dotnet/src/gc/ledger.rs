//! Giving out each collection once, however often and in whatever order it is heard of.
//!
//! Collections are numbered as they begin. One in the background ends after later ones have.

use std::collections::{BTreeMap, BTreeSet};

use stackbraid_profile::Collection;

/// A gap that is longer than this comes from memory that is not the collector's.
const MAX_MERGED: u64 = 100_000;

#[derive(Default)]
pub struct Ledger {
    /// All up to this one have been given out, or are in `background`.
    pub closed: u64,
    /// Those after it that have ended.
    ended: BTreeMap<u64, Collection>,
    /// Background collections that have begun, and have not been given out.
    background: BTreeSet<u64>,
    pub ready: Vec<Collection>,
}

impl Ledger {
    pub fn begun_in_background(&mut self, index: u64) {
        if index > self.closed && !self.ended.contains_key(&index) {
            self.background.insert(index);
        }
    }

    pub fn waits_for_background(&self) -> bool {
        !self.background.is_empty()
    }

    /// The last one that is known to have begun.
    pub fn newest(&self) -> u64 {
        self.ended.keys().next_back().copied().unwrap_or(self.closed)
    }

    /// What is heard first of a collection stands.
    pub fn ended(&mut self, collection: Collection) {
        let was_running = self.background.remove(&collection.count);
        if collection.count > self.closed {
            self.ended.entry(collection.count).or_insert(collection);
        } else if was_running {
            self.ready.push(collection);
        }
    }

    /// Gives out all up to this one. Those of which nothing was heard get one entry for each run.
    pub fn close(&mut self, index: u64, time_ns: u64) {
        while self.closed < index {
            let next = self.closed + 1;
            let known = [self.ended.keys().next(), self.background.range(next..).next()];
            let gap_end = known.into_iter().flatten().fold(index, |end, &known| end.min(known - 1));
            self.closed = gap_end.max(next);
            if gap_end < next {
                self.ready.extend(self.ended.remove(&next));
            } else if gap_end - next < MAX_MERGED {
                let start_ns = self.ended.values().next().map_or(time_ns, |after| after.start_ns);
                let collections = gap_end - next + 1;
                self.ready.push(Collection {
                    count: gap_end,
                    collections,
                    start_ns,
                    ..Collection::default()
                });
            }
        }
    }

    /// Gives out all that is left. Returns the background collections that have not ended.
    pub fn close_all(&mut self, time_ns: u64) -> BTreeSet<u64> {
        self.close(self.ended.keys().chain(&self.background).copied().max().unwrap_or(0), time_ns);
        std::mem::take(&mut self.background)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(count: u64) -> Collection {
        Collection { count, collections: 1, pauses: 1, ..Collection::default() }
    }

    /// Each entry's number, how many it stands for, and its pauses.
    fn take(ledger: &mut Ledger) -> Vec<(u64, u64, u64)> {
        ledger.ready.drain(..).map(|one| (one.count, one.collections, one.pauses)).collect()
    }

    #[test]
    fn each_collection_is_given_out_once_and_missed_ones_are_merged() {
        let mut ledger = Ledger { closed: 10, ..Ledger::default() };
        [9, 11, 11, 15, 17].into_iter().for_each(|count| ledger.ended(timed(count)));
        ledger.close(16, 0);
        assert_eq!(take(&mut ledger), [(11, 1, 1), (14, 3, 0), (15, 1, 1), (16, 1, 0)]);
        ledger.ended(timed(16));
        assert!(ledger.close_all(0).is_empty());
        assert_eq!(take(&mut ledger), [(17, 1, 1)]);
    }

    #[test]
    fn a_background_collection_is_not_taken_for_a_missed_one() {
        let mut ledger = Ledger::default();
        ledger.begun_in_background(2);
        ledger.ended(timed(4));
        ledger.close(4, 0);
        assert_eq!(take(&mut ledger), [(1, 1, 0), (3, 1, 0), (4, 1, 1)]);
        for _ in 0..2 {
            ledger.begun_in_background(2);
            ledger.ended(timed(2));
        }
        ledger.begun_in_background(5);
        assert_eq!(ledger.close_all(0), [5].into());
        assert_eq!(take(&mut ledger), [(2, 1, 1)]);
    }
}
