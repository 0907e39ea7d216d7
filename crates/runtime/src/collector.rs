//! What a runtime tells of its garbage collector.

use stackbraid_profile::{Collection, GcPhase, HeapFigures};
use stackbraid_snapshot::Address;
use stackbraid_unwind::{Code, Object};

use crate::Unsupported;

/// A word that is written whenever one of the collector's heaps takes its next page.
#[derive(Debug, Clone, Copy)]
pub struct AllocationSite(pub Address);

/// The fields of a collector that are worth a watchpoint.
#[derive(Clone)]
pub struct CollectorFields {
    /// The code that writes to them.
    pub library: Object,
    /// What it is doing, and that field's length.
    pub state: (Address, u64),
    /// Why the last collection ran, and that field's length.
    pub reason: (Address, u64),
    /// The number of collections, which is written once at the start of each.
    pub count: Address,
    /// In the order of [`HeapFigures::stat_heap`].
    pub heaps: Vec<AllocationSite>,
}

/// Turns the writes to a collector's fields into collections. Times are on the monotonic clock.
pub trait CollectorLog {
    /// Takes the new value of [`CollectorFields::state`]. Returns the phase that the runtime's own
    /// clock gives the time of that write.
    fn state_written(&mut self, value: u64, time_ns: u64) -> Option<GcPhase>;

    /// Takes the new value of [`CollectorFields::reason`].
    fn reason_written(&mut self, value: u64);

    /// How many collections have begun.
    fn count(&self) -> u64;

    /// Whether the last write left the collector in a pause.
    fn is_pausing(&self) -> bool;

    /// Ends the collection that is under way.
    fn finish(&mut self, time_ns: u64);

    /// The collections that have ended since the last call.
    fn take_finished(&mut self) -> Vec<Collection>;
}

/// The garbage collector of one process.
pub trait GarbageCollector {
    /// The collector's figures as they are now.
    fn heap_figures(&self, code: &Code) -> Result<HeapFigures, Unsupported>;

    /// The collector's fields to watch.
    fn fields_to_watch(&self, code: &Code) -> Result<CollectorFields, Unsupported>;

    /// A log that begins with this count and state.
    fn collector_log(&self, count: u64, state: u64) -> Box<dyn CollectorLog>;

    /// Whether a value of [`CollectorFields::reason`] is that of a major collection, and its name.
    fn describe_collection(&self, reason: u64) -> (bool, Option<String>);
}
