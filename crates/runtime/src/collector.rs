//! What a runtime tells of its garbage collector. Times are on the monotonic clock.

use stackbraid_profile::{Collection, GcPhase, HeapFigures, Stack};
use stackbraid_snapshot::{Address, Frozen, Registers};
use stackbraid_unwind::Code;

use crate::Unsupported;

/// Gives the time.
pub type Now<'a> = &'a dyn Fn() -> u64;

/// A word that is written whenever one of the collector's heaps takes its next page.
#[derive(Debug, Clone, Copy)]
pub struct AllocationSite(pub Address);

/// The words of a collector that are worth a watchpoint. A thread has room for four.
#[derive(Debug, Clone, Default)]
pub struct Watched {
    /// Those for [`CollectionLog::written`], each with its length.
    pub words: Vec<(Address, u64)>,
    /// One that the thread which sets a collection off writes, and whose stack is wanted then.
    pub trigger: Option<Address>,
    /// In the order of [`HeapFigures::stat_heap`]; `None` if allocations can't be sampled.
    pub heaps: Option<Vec<AllocationSite>>,
}

/// What a sample tells of the collector.
#[derive(Clone, Copy)]
pub struct Sampled<'a> {
    /// When it was taken.
    pub time_ns: u64,
    /// What it copied.
    pub memory: &'a Frozen,
    /// Its thread's stack.
    pub stack: &'a Stack,
    /// Set if that thread was collecting.
    pub phase: Option<GcPhase>,
    /// [`Watched::trigger`] set it off.
    pub is_trigger: bool,
}

/// One process's collections: from watchpoints where they can be had, and else by polling. A new
/// thread has no watchpoints until it has been found, so writes may be missed.
pub trait CollectionLog {
    /// What is to be watched.
    fn watched(&self) -> Watched;

    /// Begins with the collector as it is now, once the watchpoints are set. `is_new` says that its
    /// earlier collections belong to the recording too. `None` if it can't be read.
    fn begin(&mut self, code: &Code, is_new: bool, now: Now<'_>) -> Option<()>;

    /// The log of a fork, which has begun.
    fn forked(&self, code: &Code, now: Now<'_>) -> Box<dyn CollectionLog>;

    /// Takes a write, with the registers just after it. Returns whether it could be understood.
    fn written(&mut self, code: &Code, at: Address, registers: &Registers, time_ns: u64) -> bool;

    /// Goes on after writes were lost.
    fn restart(&mut self, _code: &Code, _now: Now<'_>) {}

    /// Says that no more writes will be reported. Returns whether any were still expected.
    fn stop_watching(&mut self, time_ns: u64) -> bool;

    /// Whether it could now go on without writes, by the runtime's own clock, and lose no long pause.
    fn can_rest(&self) -> bool {
        false
    }

    /// Says that writes are reported again, after such a rest.
    fn watch_again(&mut self, _code: &Code, _now: Now<'_>) {}

    /// The phase of a sample at this instruction whose own state says `seen`.
    fn phase_at(&self, _pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        seen
    }

    /// Takes a sample.
    fn sampled(&mut self, sample: Sampled<'_>);

    /// What is done in each round, once its writes have been taken.
    fn poll(&mut self, code: &Code, now: Now<'_>);

    /// Ends the log. The process may be gone.
    fn finish(&mut self, code: &Code, time_ns: u64, now: Now<'_>);

    /// The collections that have become known since the last call.
    fn take_collections(&mut self) -> Vec<Collection>;
}

/// The garbage collector of one process.
pub trait GarbageCollector {
    /// The collector's figures as they are now.
    fn heap_figures(&self, code: &Code) -> Result<HeapFigures, Unsupported>;

    /// A log that has not yet begun.
    fn collection_log(&self, code: &Code) -> Result<Box<dyn CollectionLog>, Unsupported>;
}
