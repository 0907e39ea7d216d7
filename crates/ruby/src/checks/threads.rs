//! The main thread, its Ractor and its fiber.

use stackbraid_snapshot::{Address, WORD};

use super::expect::{Checked, Process, expect};
use crate::layout::{DATA, EC_FIBER, Pthread, RACTOR_ID, ec, thread};
use crate::object::{ClassName, types};
use crate::threads::ThreadList;

/// `PID_MAX_LIMIT`
const LARGEST_TID: u32 = 1 << 22;

pub fn check_list(process: Process<'_>) -> Checked {
    let (main, objects) = (process.main_thread()?, process.heap.objects);
    expect("rb_ractor_struct.threads.set", || {
        let head = process.pointer(main + thread::RACTOR)? + objects.layout.ractor_threads;
        // The main thread is the first to be added, also after a fork.
        Some(process.pointer(head)? == main && process.pointer(main + WORD)? == head)
    })?;
    expect("rb_native_thread.thread_id", || {
        let pthread = match objects.layout.thread_pthread {
            Pthread::InThread(offset) => main + offset,
            Pthread::InNativeThread(offset) => process.pointer(main + thread::NATIVE)? + offset,
        };
        process.pointer(process.pointer(pthread)?)?;
        // The low half of a pointer may look like an id.
        let is_pointer = process.pointer(process.pointer(pthread + thread::TID)?).is_some();
        Some(process.u32(pthread + thread::TID)? <= LARGEST_TID && !is_pointer)
    })
}

pub fn check_states(process: Process<'_>) -> Checked {
    let (main, heap) = (process.main_thread()?, process.heap);
    let (objects, layout) = (heap.objects, heap.objects.layout);
    let field = |offset| process.pointer(main + offset);
    // This follows the scheduler's fields and the status.
    expect("rb_thread_struct.thgroup", || {
        let class = objects.class_of(field(layout.thread_group)?).ok()?;
        let is_it = |class| {
            let name = objects.slot(class).and_then(|slot| heap.class_name(class, &slot));
            name == Some(ClassName::Path("ThreadGroup".into()))
        };
        Some(objects.ancestors(class).any(is_it))
    })?;
    // These follow the mutex and the joiners. Only a fiber that is not the root may not block.
    expect("rb_thread_struct.blocking", || match process.u32(main + layout.thread_blocking)? {
        0 => Some(!field(layout.thread_root_fiber)?.is_null()),
        blocking => Some(blocking < 4),
    })?;
    expect("rb_thread_struct.name", || Some(process.is_nil_or_string(field(layout.thread_name)?)))?;
    expect("rb_thread_struct.locking_mutex", || match field(layout.thread_locking_mutex)? {
        Address::NULL => Some(true),
        mutex => {
            let slot = objects.slot(mutex)?;
            Some(slot.ruby_type() == types::DATA && slot.word(DATA) != 0)
        }
    })?;
    expect("rb_thread_struct.sched", || {
        let next = field(layout.thread_ready_node)?;
        Some(next.is_null() || process.pointer(next).is_some())
    })?;
    expect("rb_ractor_struct.threads", || {
        let ractor = field(thread::RACTOR)?;
        let owner = process.pointer(ractor + layout.ractor_gvl_owner)?;
        Some(
            process.u32(ractor + RACTOR_ID)? > 0
                && process.pointer(ractor + layout.ractor_main_thread)? == main
                && (owner.is_null() || ThreadList { objects, vm: heap.vm }.is_thread(owner)),
        )
    })
}

pub fn check_fibers(process: Process<'_>) -> Checked {
    let (main, context) = (process.main_thread()?, process.context()?);
    let layout = process.heap.objects.layout;
    expect("rb_fiber_struct.cont.saved_ec", || {
        Some(process.pointer(context + EC_FIBER)? + layout.fiber_ec == context)
    })?;
    expect("rb_thread_struct.root_fiber", || {
        let root = process.pointer(main + layout.thread_root_fiber)?;
        Some(root.is_null() || process.pointer(root + layout.fiber_ec + ec::THREAD)? == main)
    })
}
