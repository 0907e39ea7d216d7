//! What a runtime with threads of its own tells of them.

use std::rc::Rc;

use stackbraid_profile::WaitReason;
use stackbraid_snapshot::{Address, CapturePlan, Registers, Tid};
use stackbraid_unwind::Code;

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
    /// The context to pass to [`Threads::plan_for`].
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SuspendedFiber {
    /// Its thread's [`ThreadStatus::id`].
    pub thread: Address,
    /// The context to pass to [`Threads::plan_for`].
    pub context: Address,
    /// The stack pointer with which it was switched out.
    pub saved_sp: Address,
    /// Of its frames and their variables.
    pub digest: u64,
}

/// See [`Threads::status_words`].
pub type StatusWords = [u64; 3];

/// The threads and fibers of one process, as they are now.
pub trait Threads {
    /// All threads, the main one first.
    fn list(&self, code: &Code) -> Vec<ListedThread>;

    /// One thread; `None` once it has ended.
    fn get(&self, code: &Code, id: Address) -> Option<ListedThread>;

    /// Far cheaper than [`get`](Self::get). While they stay the same, so does a sleeping thread's status.
    fn status_words(&self, code: &Code, id: Address) -> Option<StatusWords>;

    /// Fills in [`ListedThread::waits_for`].
    fn find_waits(&self, code: &Code, threads: &mut [ListedThread]);

    /// The descriptor that a parked thread has asked the runtime to poll for it.
    fn awaited_descriptor(&self, _code: &Code, _id: Address) -> Option<u32> {
        None
    }

    /// The fibers of these threads that are not running.
    fn suspended_fibers(&self, code: &Code, threads: &[ListedThread]) -> Vec<SuspendedFiber>;

    /// One of those as it is now; `None` if it runs or has ended.
    fn suspended_fiber(&self, code: &Code, context: Address) -> Option<SuspendedFiber>;

    /// Whether a context is that of a fiber which this thread has made, and not the thread's own.
    fn is_fiber(&self, code: &Code, thread: Address, context: Address) -> bool;

    /// What to copy from the thread or fiber that has this context.
    fn plan_for(&self, context: Address) -> CapturePlan;

    /// The registers of a coroutine that was switched out with this stack pointer.
    fn saved_registers(&self, code: &Code, saved_sp: Address) -> Option<Registers>;
}
