//! What a profile keeps of the collector. Only a detailed one grows with a recording's length.

use std::collections::BTreeMap;

use super::selection::Detail;
use crate::{Collection, HeapReading};

const LONGEST: usize = 5;

/// What a timeline shows of a reading, in bytes.
#[derive(Debug)]
pub struct HeapSize {
    /// An index into the profile's processes.
    pub process: u32,
    /// When, counted from the start of the process's recording.
    pub time_ns: u64,
    /// Ruby's pages, or .NET's heap after its last collection.
    pub heap: Option<u64>,
    /// The whole process's resident memory.
    pub resident: Option<u64>,
}

/// A profile's collections and heap sizes. A `process` here is an index into its processes.
#[derive(Debug, Default)]
pub struct GcHistory {
    /// How many collections ran.
    pub count: u64,
    /// How many of them were major.
    pub major_count: u64,
    /// Some were found by polling, so their short pauses are not timed.
    pub some_were_polled: bool,
    /// Those with the longest pauses, the longest first.
    pub longest: Vec<Collection>,
    /// Each process's resident memory at first and at last.
    pub resident: BTreeMap<u32, (u64, u64)>,
    /// Each collection, in a profile with a timeline or with heap figures.
    pub collections: Vec<Collection>,
    /// Each reading, in a profile with heap figures.
    pub readings: Vec<HeapReading>,
    /// Each reading, in a profile with a timeline.
    pub sizes: Vec<HeapSize>,
}

impl GcHistory {
    pub(super) fn add_collection(&mut self, collection: Collection, detail: Detail) {
        self.count = self.count.saturating_add(collection.collections);
        self.major_count = self.major_count.saturating_add(collection.major.into());
        // The first collection mostly comes before anything can be watched.
        self.some_were_polled |= collection.pauses == 0 && collection.count > 1;
        let rank = self
            .longest
            .partition_point(|other| other.longest_pause_ns >= collection.longest_pause_ns);
        if collection.longest_pause_ns > 0 && rank < LONGEST {
            self.longest.insert(rank, collection.clone());
            self.longest.truncate(LONGEST);
        }
        if detail.heap_figures || detail.timeline {
            self.collections.push(collection);
        }
    }

    pub(super) fn add_reading(&mut self, reading: HeapReading, detail: Detail) {
        if let Some(bytes) = reading.figures.resident_bytes {
            self.resident.entry(reading.process).or_insert((bytes, bytes)).1 = bytes;
        }
        let (&HeapReading { process, time_ns, .. }, figures) = (&reading, &reading.figures);
        let pages = figures.stat.number("heap_allocated_pages");
        let heap = pages.map(|pages| pages.saturating_mul(figures.page_bytes()));
        let heap = heap.or(figures.stat.number("heap_size_bytes"));
        let size = HeapSize { process, time_ns, heap, resident: figures.resident_bytes };
        if detail.timeline {
            self.sizes.push(size);
        }
        if detail.heap_figures {
            self.readings.push(reading);
        }
    }
}
