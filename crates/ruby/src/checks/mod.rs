//! Checking a layout against a running process, by things that every Ruby has: the main thread, its
//! first frames, and the core classes with their methods and constants.
//!
//! A field that is zero at rest proves nothing by itself. It counts as checked by a later field of
//! its struct that has a known value, and what it leads to is checked again whenever it is read.

mod expect;
mod heap;
mod methods;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;
mod values;

use stackbraid_runtime::Pages;
use stackbraid_unwind::{Code, Object};

use self::expect::{Checked, Process};
use crate::layout::{Faults, Feature};
use crate::object::Heap;

/// The process runs on meanwhile, so only a failure that repeats itself counts.
const TRIES: usize = 4;

fn check(feature: Feature, process: Process<'_>) -> Checked {
    match feature {
        Feature::Stacks => {
            stacks::check(process)?;
            threads::check_list(process)?;
            values::check_names(process)?;
            methods::check(process)
        }
        Feature::ThreadStates => threads::check_states(process),
        Feature::Fibers => threads::check_fibers(process),
        Feature::Values => {
            values::check(process)?;
            methods::check_block_parameter(process)
        }
        Feature::TailCalls => methods::check_calls(process),
        // Its fields are found by running Ruby's own accessors.
        Feature::Collector => Ok(()),
        Feature::Heap => heap::check(process),
    }
}

/// The faults that the heap's layout has already, and those that the process shows.
pub fn run(heap: Heap<'_>, code: &Code, library: &Object) -> Faults {
    let (mut faults, mut pages) = (heap.objects.layout.faults, Pages::new(heap.objects.memory));
    for feature in Feature::ALL {
        for tries_left in (0..TRIES).rev() {
            if faults.of(feature).or(faults.of(Feature::Stacks)).is_some() {
                break;
            }
            match check(feature, Process { heap: heap.with_memory(&pages), code, library }) {
                Ok(()) => break,
                Err(fault) if tries_left == 0 => faults.add(feature, fault),
                Err(_) => pages = Pages::new(heap.objects.memory),
            }
        }
    }
    faults
}
