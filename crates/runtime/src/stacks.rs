//! What every runtime offers: its stacks.

use stackbraid_profile::{RuntimeVersion, Stack};
use stackbraid_snapshot::{CapturePlan, Snapshot};
use stackbraid_unwind::Code;

use crate::object_space::HeapWalker;
use crate::{GarbageCollector, Reading, Routed, StackLocals, Threads, Unsupported};

/// A language runtime in one process. The defaults are for one that keeps all of a stack on the
/// machine stack of a kernel thread.
pub trait Runtime {
    /// Its name and version.
    fn version(&self) -> RuntimeVersion;

    /// Looks for the runtime's structures, and says whether it has started. This also fails
    /// while it is starting, so only a failure that lasts means that it can't be read.
    fn discover(&mut self, code: &Code) -> Result<bool, Unsupported>;

    /// The name of the JIT that it has switched on.
    fn jit(&self, code: &Code) -> Option<&'static str>;

    /// What to copy from a running thread, by what has been found so far.
    fn plan(&self) -> CapturePlan {
        CapturePlan::default()
    }

    /// Puts a snapshot's whole stack, native frames too, in `stack`.
    fn read(&mut self, code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Reading;

    /// The variables of a snapshot's frames, if we can read them.
    fn locals(&self, _code: &Code, _snapshot: &Snapshot) -> Option<StackLocals> {
        None
    }

    /// Its threads, if they are more than the kernel's.
    fn threads(&self) -> Option<&dyn Threads> {
        None
    }

    /// Its garbage collector, if we read that.
    fn collector(&self) -> Option<&dyn GarbageCollector> {
        None
    }

    /// What walks its objects, if we can.
    fn heap_walker(&self) -> Option<&dyn HeapWalker> {
        None
    }

    /// The endpoints that have been found since of requests whose readings had none, or not their
    /// last. This is due in every round.
    fn take_endpoints(&mut self, _code: &Code) -> Routed {
        Routed::default()
    }

    /// What the user has not yet been told.
    fn take_warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The same runtime in a fork of its process.
    fn forked(&self) -> Box<dyn Runtime>;
}
