//! What a profile keeps of the collector. Only a detailed one grows with a recording's length.

use std::collections::BTreeMap;

use stackbraid_profile::{Collection, HeapReading};

use super::page_bytes;
use crate::Selection;

const LONGEST: usize = 5;

/// What a timeline shows of a reading, in bytes.
#[derive(Debug)]
pub struct Size {
    pub process: u32,
    pub time_ns: u64,
    pub heap: Option<u64>,
    pub resident: Option<u64>,
}

/// A `process` here is an index into the profile's processes.
#[derive(Debug, Default)]
pub struct History {
    pub count: u64,
    pub major_count: u64,
    pub some_were_polled: bool,
    /// Those with the longest pauses, the longest first.
    pub longest: Vec<Collection>,
    /// Each process's resident memory at first and at last.
    pub resident: BTreeMap<u32, (u64, u64)>,
    /// All of them, in a detailed profile.
    pub collections: Vec<Collection>,
    /// The same.
    pub readings: Vec<HeapReading>,
    /// The same, in a profile with a timeline.
    pub sizes: Vec<Size>,
}

impl History {
    pub fn add_collection(&mut self, collection: Collection, selection: &Selection) {
        self.count = self.count.saturating_add(collection.collections);
        self.major_count = self.major_count.saturating_add(collection.major.into());
        // The first collection mostly comes before anything can be watched.
        self.some_were_polled |= collection.pauses == 0 && collection.count > 1;
        let rank = self
            .longest
            .partition_point(|other| other.longest_pause_ns >= collection.longest_pause_ns);
        if collection.pauses > 0 && rank < LONGEST {
            self.longest.insert(rank, collection.clone());
            self.longest.truncate(LONGEST);
        }
        let is_detailed = selection.heap_figures || selection.timeline;
        self.collections.extend(is_detailed.then_some(collection));
    }

    pub fn add_reading(&mut self, reading: HeapReading, selection: &Selection) {
        if let Some(bytes) = reading.figures.resident_bytes {
            self.resident.entry(reading.process).or_insert((bytes, bytes)).1 = bytes;
        }
        let (&HeapReading { process, time_ns, .. }, figures) = (&reading, &reading.figures);
        let pages = figures.stat.number("heap_allocated_pages");
        let heap = pages.map(|pages| pages.saturating_mul(page_bytes(figures)));
        let size = Size { process, time_ns, heap, resident: figures.resident_bytes };
        self.sizes.extend(selection.timeline.then_some(size));
        self.readings.extend(selection.heap_figures.then_some(reading));
    }
}
