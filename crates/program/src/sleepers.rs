//! Reading the stacks of threads that are not running, without waking them.

use rustc_hash::FxHashMap;
use stackbraid_capture::{Libraries, StackEnds, copy_waiting};
use stackbraid_process::{Process, Schedule, ThreadFiles};
use stackbraid_profile::Stack;
use stackbraid_runtime::{Carrier, ListedThread, Reading};
use stackbraid_snapshot::{Address, Registers, Snapshot, Tid};

use crate::loader::Loader;
use crate::program::Program;

/// Reads the sleeping threads of one program.
pub struct Sleepers {
    process: Option<Process>,
    main_stack_end: Address,
    is_in_inner_namespace: bool,
    inner_tids: FxHashMap<Tid, Tid>,
    libraries: Option<Libraries>,
    snapshot: Snapshot,
}

impl Sleepers {
    /// For this program, until its process calls `exec`.
    pub fn new(program: &Program) -> Self {
        let process = program.process();
        Self {
            process,
            main_stack_end: process.and_then(Process::stack_start).unwrap_or_default(),
            is_in_inner_namespace: process.is_some_and(Process::is_in_inner_namespace),
            inner_tids: FxHashMap::default(),
            libraries: process.map(Libraries::new),
            snapshot: Snapshot::default(),
        }
    }

    /// Notes that a thread has ended.
    pub fn forget(&mut self, tid: Tid) {
        self.inner_tids.remove(&tid);
    }

    /// What was copied of the last thread that was read.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Whether this kernel thread runs that thread of the runtime.
    pub fn carries(&mut self, tid: Tid, thread: &ListedThread) -> bool {
        match thread.carrier {
            Carrier::Kernel { tid: None, .. } => Some(Process(tid)) == self.process,
            Carrier::Kernel { tid: Some(inner), .. } if self.is_in_inner_namespace => {
                inner
                    == *self.inner_tids.entry(tid).or_insert_with(|| {
                        self.process.and_then(|process| process.inner_tid(tid)).unwrap_or(0)
                    })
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
        files: &dyn ThreadFiles,
        schedule: Schedule,
        thread: Option<&ListedThread>,
        stack: &mut Stack,
    ) -> Option<Reading> {
        let (registers, mut snapshot) = (files.sleep()?.registers()?, Snapshot::default());
        if !self.copy(program, (files, schedule), registers, thread, &mut snapshot) {
            return None;
        }
        self.snapshot = snapshot;
        Some(program.read_live(loader, &self.snapshot, stack))
    }

    /// Copies a kernel thread that is off the CPU with these totals, and carries `thread`. Returns
    /// whether it stayed there for long enough.
    pub fn copy(
        &mut self,
        program: &Program,
        (files, schedule): (&dyn ThreadFiles, Schedule),
        registers: Registers,
        thread: Option<&ListedThread>,
        snapshot: &mut Snapshot,
    ) -> bool {
        let plan = program
            .runtime_threads()
            .zip(thread)
            .map(|(threads, thread)| threads.plan_for(thread.context));
        let thread_pointer = thread.map_or(Address::NULL, |thread| thread.carrier.thread_pointer());
        let ends = StackEnds { thread_pointer, main: self.main_stack_end };
        // To move, the thread needs a CPU, and that is counted at once.
        let stands_still = || {
            files
                .schedule()
                .is_some_and(|now| (now.runs, now.cpu_ns) == (schedule.runs, schedule.cpu_ns))
        };
        copy_waiting(
            &plan.unwrap_or_default(),
            program.code.memory(),
            (registers, ends),
            snapshot,
            self.libraries.as_mut(),
            stands_still,
        )
    }
}
