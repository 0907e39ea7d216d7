//! Threads, Ractors, mutexes and fibers (vm_core.h, ractor_core.h, thread_sync.c, cont.c).

use stackbraid_snapshot::plan::MAX_READ_LENGTH;

use super::reader::Reader;
use crate::layout::{DATA, EC_FIBER, Feature, Layout, Pthread, RACTOR_ID, WaitingReason, thread};
use crate::threads::{fibers, list};

pub fn read(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    dwarf.begin(Feature::Stacks);
    dwarf.fixed(&[
        (0, "rb_thread_struct.lt_node"),
        (thread::RACTOR, "rb_thread_struct.ractor"),
        (thread::VM, "rb_thread_struct.vm"),
    ]);
    layout.thread_ec = dwarf.word("rb_thread_struct.ec");
    dwarf.require(layout.thread_ec < MAX_READ_LENGTH, "rb_thread_struct.ec");
    layout.ractor_threads = dwarf.word("rb_ractor_struct.threads.set");
    let pthread = dwarf.word("rb_thread_struct.thread_id|rb_native_thread.thread_id");
    dwarf.fixed(&[(pthread + thread::TID, "rb_thread_struct.tid|rb_native_thread.tid")]);
    layout.thread_pthread = if dwarf.has("rb_thread_struct.thread_id") {
        Pthread::InThread(pthread)
    } else {
        dwarf.fixed(&[(thread::NATIVE, "rb_thread_struct.nt")]);
        Pthread::InNativeThread(pthread)
    };

    dwarf.begin(Feature::ThreadStates);
    states(dwarf, layout);
    waits(dwarf, layout);
    dwarf.require(layout.thread_length() <= MAX_READ_LENGTH, "rb_thread_struct");

    dwarf.begin(Feature::Fibers);
    layout.thread_root_fiber = dwarf.word("rb_thread_struct.root_fiber");
    layout.fiber_pool_vm_stack_size = dwarf.word("fiber_pool.vm_stack_size");
    layout.fiber_ec = dwarf.word("rb_fiber_struct.cont.saved_ec");
    dwarf.fixed(&[(EC_FIBER, "rb_execution_context_struct.fiber_ptr")]);
    dwarf.fixed(&fibers::FIELDS);
}

fn states(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.thread_status = dwarf.at_least(2, "rb_thread_struct.status");
    layout.thread_ready_node = dwarf
        .word("rb_thread_struct.sched.node.readyq|rb_thread_struct.native_thread_data.node.gvl");
    layout.thread_name = dwarf.word("rb_thread_struct.name");
    layout.thread_group = dwarf.word("rb_thread_struct.thgroup");
    layout.thread_blocking = dwarf.u32("rb_thread_struct.blocking");
    layout.thread_coroutine = dwarf.optional("rb_thread_struct.sched.context");
    layout.ractor_gvl_owner =
        dwarf.word("rb_ractor_struct.threads.sched.running|rb_ractor_struct.threads.gvl.owner");
    layout.ractor_main_thread = dwarf.word("rb_ractor_struct.threads.main");
    dwarf.fixed(&[(RACTOR_ID, "rb_ractor_struct.pub.id")]);
    dwarf.fixed_values(&list::CONSTANTS);
}

fn waits(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.thread_locking_mutex = dwarf.word("rb_thread_struct.locking_mutex");
    layout.thread_join_list = dwarf.word("rb_thread_struct.join_list");
    layout.mutex_thread = dwarf.optional("rb_mutex_struct.th");
    if layout.mutex_thread.is_none() {
        dwarf.fixed(&[(0, "rb_mutex_struct.fiber")]);
    }
    dwarf.fixed(&[
        (DATA, "RTypedData.data"),
        (0, "rb_waiting_list.next"),
        (list::JOINER, "rb_waiting_list.thread"),
    ]);
    layout.thread_waiting_reason = layout.thread_coroutine.map(|_| WaitingReason {
        flags: dwarf.u32("rb_thread_struct.sched.waiting_reason.flags"),
        fd: dwarf.u32("rb_thread_struct.sched.waiting_reason.data.fd"),
    });
}
