//! Reading the stacks of threads that are not running, without waking them.

use rustc_hash::FxHashMap;
use stackbraid_capture::{StackEnds, copy, copy_sleeper};
use stackbraid_process::{Process, Schedule, ThreadWatch};
use stackbraid_profile::Stack;
use stackbraid_runtime::{Carrier, ListedThread, Reading};
use stackbraid_snapshot::{Address, Snapshot, Tid};

use crate::program::{Loader, Program};

/// Reads the sleepers of one process.
pub struct Sleepers {
    process: Process,
    main_stack_end: Address,
    is_in_inner_namespace: bool,
    inner_tids: FxHashMap<Tid, Tid>,
    snapshot: Snapshot,
}

impl Sleepers {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            main_stack_end: process.stack_start().unwrap_or_default(),
            is_in_inner_namespace: process.is_in_inner_namespace(),
            inner_tids: FxHashMap::default(),
            snapshot: Snapshot::default(),
        }
    }

    pub fn forget(&mut self, tid: Tid) {
        self.inner_tids.remove(&tid);
    }

    fn stack_ends(&self, thread_pointer: Address) -> StackEnds {
        StackEnds { thread_pointer, main: self.main_stack_end }
    }

    /// Whether this kernel thread runs that thread of the runtime.
    pub fn carries(&mut self, tid: Tid, thread: &ListedThread) -> bool {
        match thread.carrier {
            Carrier::Kernel { tid: None, .. } => tid == self.process.0,
            Carrier::Kernel { tid: Some(inner), .. } if self.is_in_inner_namespace => {
                inner
                    == *self
                        .inner_tids
                        .entry(tid)
                        .or_insert_with(|| self.process.inner_tid(tid).unwrap_or(0))
            }
            Carrier::Kernel { tid: Some(inner), .. } => inner == tid,
            Carrier::Parked(_) => false,
        }
    }

    /// Reads a kernel thread, if it has slept since its totals were `schedule`. `thread` is what
    /// it was carrying at some time after that.
    pub fn read(
        &mut self,
        program: &mut Program,
        loader: &mut Loader,
        watch: &ThreadWatch,
        schedule: Schedule,
        thread: Option<&ListedThread>,
        stack: &mut Stack,
    ) -> Option<Reading> {
        let plan =
            program.threads().zip(thread).map(|(runtime, thread)| runtime.plan_for(thread.context));
        let ends =
            self.stack_ends(thread.map_or(Address::NULL, |thread| thread.carrier.thread_pointer()));
        copy_sleeper(
            watch,
            schedule,
            &plan.unwrap_or_default(),
            program.code.memory(),
            ends,
            &mut self.snapshot,
        )
        .then(|| program.read_live(self.process, loader, &self.snapshot, stack))
    }
}

/// Copies a coroutine of `thread` that was switched out with this stack pointer.
pub fn copy_coroutine(
    program: &Program,
    thread: &ListedThread,
    context: Address,
    saved_sp: Address,
) -> Option<Snapshot> {
    let (runtime, mut snapshot) = (program.threads()?, Snapshot::default());
    let ends =
        StackEnds { thread_pointer: thread.carrier.thread_pointer(), ..StackEnds::default() };
    let registers = runtime.saved_registers(&program.code, saved_sp)?;
    copy(&runtime.plan_for(context), program.code.memory(), registers, ends, &mut snapshot);
    Some(snapshot)
}

/// Reads an M:N thread, if it is parked in the same place before and after.
pub fn read_parked(
    program: &mut Program,
    thread: &ListedThread,
    stack: &mut Stack,
) -> Option<Reading> {
    let Carrier::Parked(saved_sp) = thread.carrier else { return None };
    let snapshot = copy_coroutine(program, thread, thread.context, saved_sp)?;
    let after = program.threads()?.get(&program.code, thread.status.id)?;
    ((after.carrier, after.context) == (thread.carrier, thread.context))
        .then(|| program.read(&snapshot, stack))
}
