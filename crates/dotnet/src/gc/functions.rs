//! Which functions of a stripped runtime are the collector's.
//!
//! Every collection adds to `total_suspended_time`. So the collector is the functions that use that
//! variable, and all that call them, up to the one that `GC.Collect` calls: allocators call it too.

use rustc_hash::FxHashSet;
use stackbraid_arch::Target;
use stackbraid_snapshot::Address;
use stackbraid_unwind::{Code, MachineFrame, Object};

use super::accessors::{Accessors, GARBAGE_COLLECT};
use crate::arch::{direct_transfers, references};

/// A collector has about ten. With more than this, the search has got out into the runtime.
const MAX_FUNCTIONS: usize = 32;

pub struct Functions {
    library: Object,
    /// By their addresses in the file.
    collecting: FxHashSet<u64>,
    /// Those at the root of the collector's own threads, which also wait for the next collection.
    threads: FxHashSet<u64>,
}

impl Functions {
    pub fn find(accessors: &Accessors, code: &Code) -> Option<Self> {
        let collect = accessors.method(code.memory(), GARBAGE_COLLECT)?;
        let library = code.object_at(collect)?.clone();
        let (binary, base) = (&library.binary, library.base);
        let (text, start) = (binary.section(".text")?, binary.section_range(".text")?.start);
        let leads_to = |from: u64, to: u64| {
            binary.outlines_of(from).any(|outline| {
                let calls = outline.calls.iter().map(|call| call.target);
                calls
                    .chain(outline.jumps.iter().map(|jump| jump.target))
                    .any(|target| target == Target::Direct(to))
            })
        };
        let transfers: Vec<_> = direct_transfers(&text, start).collect();
        let callers = |function: u64| -> Vec<u64> {
            let places = transfers.iter().filter(|&&(_, to)| to == function);
            let functions = places.filter_map(|&(at, _)| binary.function_at(at));
            functions.filter(|&caller| caller != function && leads_to(caller, function)).collect()
        };

        let users = references(&text, start, accessors.suspended_time.above(base));
        let mut queue: Vec<_> = users.filter_map(|at| binary.function_at(at)).collect();
        let (mut collecting, mut threads) = (FxHashSet::default(), FxHashSet::default());
        while let Some(function) = queue.pop() {
            if !collecting.insert(function) || leads_to(collect.above(base), function) {
                continue;
            }
            if collecting.len() > MAX_FUNCTIONS {
                return None;
            }
            // A thread begins in a stub, which nothing calls.
            let above = callers(function);
            if above.iter().all(|&caller| callers(caller).is_empty()) {
                threads.insert(function);
            }
            queue.extend(above);
        }
        Some(Self { collecting: &collecting - &threads, threads, library })
    }

    /// Whether a thread with these frames, root first, is collecting.
    pub fn are_running(&self, frames: &[MachineFrame]) -> bool {
        let is_ours =
            |frame: &MachineFrame| frame.location().is_some_and(|at| at.is_in(&self.library));
        let has = |functions: &FxHashSet<u64>| {
            let in_file = |start: Address| start.above(self.library.base);
            frames
                .iter()
                .filter_map(MachineFrame::function)
                .any(|start| functions.contains(&in_file(start)))
        };
        has(&self.collecting) || frames.last().is_some_and(is_ours) && has(&self.threads)
    }
}
