use crate::{Activity, RuntimeVersion, Stack};

/// Every stack of one process, as `stackbraid snapshot` shows them.
#[derive(Debug, Clone)]
pub struct Inspection {
    /// The process's id as we see it.
    pub pid: u32,
    /// What it is called; see [`crate::title`].
    pub title: String,
    /// Its runtime, if it has one that we know.
    pub runtime: Option<RuntimeVersion>,
    /// Its threads, the main one first.
    pub threads: Vec<InspectedThread>,
}

impl Inspection {
    /// The cycles of threads that wait for one another, as indices.
    pub fn deadlocks(&self) -> Vec<Vec<usize>> {
        let threads = &self.threads;
        let cycle_from = |first: usize| {
            let waits = std::iter::successors(threads[first].waits_for, |wait| {
                threads[wait.thread].waits_for
            });
            let mut cycle: Vec<usize> = waits.map(|wait| wait.thread).take(threads.len()).collect();
            cycle.truncate(cycle.iter().position(|&thread| thread == first)? + 1);
            cycle.rotate_right(1);
            // Each cycle is reported once, from its first thread.
            cycle.iter().all(|&thread| thread >= first).then_some(cycle)
        };
        (0..threads.len()).filter_map(cycle_from).collect()
    }
}

/// One thread of an [`Inspection`].
#[derive(Debug, Clone)]
pub struct InspectedThread {
    /// Its kernel thread; `None` for a parked M:N thread.
    pub tid: Option<u32>,
    /// Its name in the runtime, else in the kernel.
    pub name: String,
    /// The Ractor whose GVL it uses.
    pub ractor: Option<u32>,
    /// What it is doing.
    pub activity: Activity,
    /// Its stack, or that of the fiber that it runs.
    pub stack: Stack,
    /// The thread that it can't go on without.
    pub waits_for: Option<Wait>,
    /// Its suspended fibers, if they were asked for.
    pub fibers: Vec<(crate::Quality, Stack)>,
}

/// One thread's wait for another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    /// What it waits for.
    pub reason: WaitReason,
    /// The other thread's index in the same list.
    pub thread: usize,
}

/// What one thread can want of another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// A Mutex or Monitor that it owns.
    Mutex,
    /// Its end.
    Join,
}
