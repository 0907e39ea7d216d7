//! What a language runtime adds to the native view of a process.

use std::rc::Rc;

use stackbraid_profile::{GcPhase, Quality, RuntimeVersion, Stack, WaitReason};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot, Tid};

use crate::{Code, GarbageCollector};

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

/// A language runtime in one process. The defaults are for one that keeps all of a stack on the
/// machine stack of a kernel thread.
pub trait Runtime {
    /// Its name and version.
    fn version(&self) -> RuntimeVersion;

    /// Finds out what it can by now, and says whether the runtime has been started. This also fails
    /// while it is starting, so only a failure that lasts means that it can't be read.
    fn settle(&mut self, code: &Code) -> Result<bool, Unsupported>;

    /// The name of the JIT that it has switched on.
    fn jit(&self, code: &Code) -> Option<&'static str>;

    /// What to copy from a running thread, by what has been found so far.
    fn plan(&self) -> CapturePlan {
        CapturePlan::default()
    }

    /// What to copy from the thread or fiber that has this context.
    fn plan_for(&self, _context: Address) -> CapturePlan {
        CapturePlan::default()
    }

    /// Puts a snapshot's whole stack, native frames too, in `stack`.
    fn read(&mut self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Reading;

    /// Its threads as they are now, the main one first.
    fn threads(&self, _: &Code) -> Vec<ListedThread> {
        Vec::new()
    }

    /// One of those threads as it is now; `None` once it has ended.
    fn thread(&self, _: &Code, _id: Address) -> Option<ListedThread> {
        None
    }

    /// Fills in [`ListedThread::waits_for`].
    fn find_waits(&self, _: &Code, _: &mut [ListedThread]) {}

    /// The fibers of these threads that are not running.
    fn suspended_fibers(&self, _: &Code, _: &[ListedThread]) -> Vec<SuspendedFiber> {
        Vec::new()
    }

    /// The registers of a coroutine that was switched out with this stack pointer.
    fn saved_registers(&self, _: &Code, _saved_sp: Address) -> Option<Registers> {
        None
    }

    /// Its garbage collector, if we read that.
    fn collector(&self) -> Option<&dyn GarbageCollector> {
        None
    }

    /// What the user has not yet been told.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The same runtime in a fork of its process.
    fn forked(&self) -> Box<dyn Runtime>;
}
