use std::collections::BTreeMap;

use crate::view::{DebugSource, FrameFilter};
use crate::{Activity, Descriptor, Frame, RuntimeVersion, Stack};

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
    pub stack: InspectedStack,
    /// The endpoint of the request or job that it serves.
    pub endpoint: Option<String>,
    /// That request's path, if variables were asked for.
    pub path: Option<String>,
    /// The thread that it can't go on without.
    pub waits_for: Option<Wait>,
    /// The sockets, files and pipes that it waits on, any of which would wake it.
    pub descriptors: Vec<Descriptor>,
    /// Its suspended fibers, if they were asked for.
    pub fibers: Vec<(crate::Quality, InspectedStack)>,
}

/// The stack of a thread or fiber.
#[derive(Debug, Default, Clone)]
pub struct InspectedStack {
    /// Its frames.
    pub frames: Stack,
    /// Their variables, by index, if those were asked for.
    pub locals: BTreeMap<usize, Locals>,
}

impl InspectedStack {
    /// The frames of a view, root first, each with its variables.
    pub fn shown(
        &self,
        filter: FrameFilter,
        debug: DebugSource<'_>,
    ) -> Vec<(Frame, Option<&Locals>)> {
        let frames = filter.apply_indexed(&self.frames, debug).into_iter();
        frames.map(|(index, frame)| (frame, self.locals.get(&index))).collect()
    }
}

/// What a frame can see. Each value is text, as Ruby's `inspect` would write it.
#[derive(Debug, Clone)]
pub struct Locals {
    /// Its `self`.
    pub receiver: String,
    /// Its arguments, then its other variables, then those of the code around a block.
    pub variables: Vec<Local>,
}

/// An argument or a local variable.
#[derive(Debug, Clone)]
pub struct Local {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
    /// It belongs to the code around a block.
    pub is_outer: bool,
    /// It may have another value by now, as when JIT code keeps that in a register.
    pub may_be_stale: bool,
}

impl Local {
    /// What must be written after its value.
    pub fn mark(&self) -> &'static str {
        if self.may_be_stale { " (may be stale)" } else { "" }
    }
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitReason {
    /// A Mutex or Monitor that it owns.
    Mutex,
    /// Its end.
    Join,
}
