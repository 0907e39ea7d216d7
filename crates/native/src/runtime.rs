//! What a language runtime adds to the native view of a process.

use std::rc::Rc;

use stackbraid_profile::{
    Collection, GcPhase, HeapFigures, Quality, RuntimeVersion, Stack, WaitReason,
};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot, Tid};

use crate::{Code, Object};

/// Why a runtime that is there can't be read. The text names the cause and the cure.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// A thread's standing with the runtime's global lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gvl {
    /// It owns the lock.
    Held,
    /// It would run if it had the lock.
    Wanted,
    /// It has let go of the lock, to sleep or to work without it.
    Released,
}

/// One of the runtime's threads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ThreadStatus {
    /// The runtime's own record of it.
    pub id: Address,
    /// Its name, if it has one.
    pub name: Option<Rc<str>>,
    /// It moves between kernel threads.
    pub is_multiplexed: bool,
    /// Which lock it uses.
    pub ractor: Option<u32>,
    /// Its standing with that lock.
    pub gvl: Option<Gvl>,
}

/// A thread as the runtime lists it.
#[derive(Debug, Clone)]
pub struct ListedThread {
    /// What it is and does.
    pub status: ThreadStatus,
    /// Where it runs.
    pub carrier: Carrier,
    /// The context to pass to [`Runtime::plan_for`].
    pub context: Address,
    /// The thread that it can't go on without, by its [`ThreadStatus::id`].
    pub waits_for: Option<(WaitReason, Address)>,
}

/// What runs a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    /// A kernel thread.
    Kernel {
        /// Its id as the process itself sees it; `None` for the process's first thread.
        tid: Option<Tid>,
        /// Its thread pointer.
        thread_pointer: Address,
    },
    /// Nothing: it is a coroutine that was switched out with this stack pointer.
    Parked(Address),
}

impl Carrier {
    /// The kernel thread's thread pointer; null if there is none.
    pub fn thread_pointer(self) -> Address {
        match self {
            Self::Kernel { thread_pointer, .. } => thread_pointer,
            Self::Parked(_) => Address::NULL,
        }
    }
}

/// A fiber that is not running.
#[derive(Debug, Clone, Copy)]
pub struct SuspendedFiber {
    /// Its thread's [`ThreadStatus::id`].
    pub thread: Address,
    /// The context to pass to [`Runtime::plan_for`].
    pub context: Address,
    /// The stack pointer with which it was switched out.
    pub saved_sp: Address,
}

/// What a snapshot shows, beside its stack.
#[derive(Debug, Clone)]
pub struct Reading {
    /// How much of the stack can be trusted.
    pub quality: Quality,
    /// The thread, unless the runtime does not know it.
    pub thread: Option<ThreadStatus>,
    /// Set if the thread was collecting garbage.
    pub gc: Option<GcPhase>,
    /// How many collections had begun, where that is known.
    pub collections: Option<u64>,
    /// Names had to be read from the target, so more are likely to be needed soon.
    pub met_new_code: bool,
}

impl Reading {
    /// The reading of a thread that no runtime knows.
    pub fn native(quality: Quality) -> Self {
        Self { quality, thread: None, gc: None, collections: None, met_new_code: false }
    }
}

/// A word that is written whenever one of the collector's heaps takes its next page.
#[derive(Debug, Clone, Copy)]
pub struct AllocationSite(pub Address);

/// The fields of a collector that are worth a watchpoint.
#[derive(Clone)]
pub struct CollectorPlaces {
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
    /// Takes the new value of [`CollectorPlaces::state`].
    fn state_written(&mut self, value: u64, time_ns: u64);

    /// Takes the new value of [`CollectorPlaces::reason`].
    fn reason_written(&mut self, value: u64);

    /// How many collections have begun.
    fn count(&self) -> u64;

    /// Ends the collection that is under way.
    fn finish(&mut self, time_ns: u64);

    /// The collections that have ended since the last call.
    fn take_finished(&mut self) -> Vec<Collection>;
}

/// A language runtime in one process.
pub trait Runtime {
    /// Its name and version.
    fn version(&self) -> RuntimeVersion;

    /// Finds out what it can by now, and says whether the runtime has been started. This also fails
    /// while it is starting, so only a failure that lasts means that it can't be read.
    fn settle(&mut self, code: &Code) -> Result<bool, Unsupported>;

    /// The name of the JIT that it has switched on.
    fn jit(&self, code: &Code) -> Option<&'static str>;

    /// What to copy from a running thread, by what has been found so far.
    fn plan(&self) -> CapturePlan;

    /// What to copy from the thread or fiber that has this context.
    fn plan_for(&self, context: Address) -> CapturePlan;

    /// Puts a snapshot's whole stack, native frames too, in `stack`.
    fn read(&mut self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Reading;

    /// Its threads as they are now, the main one first.
    fn threads(&self, code: &Code) -> Vec<ListedThread>;

    /// One of those threads as it is now; `None` once it has ended.
    fn thread(&self, code: &Code, id: Address) -> Option<ListedThread>;

    /// Fills in [`ListedThread::waits_for`].
    fn find_waits(&self, code: &Code, threads: &mut [ListedThread]);

    /// The fibers of these threads that are not running.
    fn suspended_fibers(&self, code: &Code, threads: &[ListedThread]) -> Vec<SuspendedFiber>;

    /// The registers of a coroutine that was switched out with this stack pointer.
    fn saved_registers(&self, code: &Code, saved_sp: Address) -> Option<Registers>;

    /// The collector's figures as they are now.
    fn heap_figures(&self, code: &Code) -> Result<HeapFigures, Unsupported>;

    /// The collector's fields to watch.
    fn collector_places(&self, code: &Code) -> Result<CollectorPlaces, Unsupported>;

    /// A log that begins with this count and state.
    fn collector_log(&self, count: u64, state: u64) -> Box<dyn CollectorLog>;

    /// Whether a value of [`CollectorPlaces::reason`] is that of a major collection, and its name.
    fn describe_collection(&self, reason: u64) -> (bool, Option<String>);

    /// The same runtime in a fork of its process.
    fn forked(&self) -> Box<dyn Runtime>;
}
