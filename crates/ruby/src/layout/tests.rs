//! The table against bindings that were generated from each release's own headers.

use std::mem::offset_of;

use super::values::{array, st, string};
use super::*;

macro_rules! releases {
    ($series:ident: $major:literal, $minor:literal, $($patch:literal $module:ident),+) => {$({
        use rbspy_ruby_structs::$module::*;
        let layout = Layout::of(Version($major, $minor, $patch)).unwrap();
        let (body, thread) = (offset_of!(rb_iseq_constant_body, insns_info), size_of::<rb_thread_struct>() as u64);
        let pairs = [
            (layout.frame_size, size_of::<rb_control_frame_struct>()),
            (layout.frame_jit_return, offset_of!(rb_control_frame_struct, jit_return)),
            (cfp::SP, offset_of!(rb_control_frame_struct, sp)),
            (cfp::ISEQ, offset_of!(rb_control_frame_struct, iseq)),
            (cfp::EP, offset_of!(rb_control_frame_struct, ep)),
            (ec::CFP, offset_of!(rb_execution_context_struct, cfp)),
            (ec::TAG, offset_of!(rb_execution_context_struct, tag)),
            (ec::THREAD, offset_of!(rb_execution_context_struct, thread_ptr)),
            (layout.ec_stack_start, offset_of!(rb_execution_context_struct, machine.stack_start)),
            (layout.ec_stack_start + ec::STACK_END, offset_of!(rb_execution_context_struct, machine.stack_end)),
            (layout.ec_stack_start + ec::STACK_MAXSIZE, offset_of!(rb_execution_context_struct, machine.stack_maxsize)),
            (iseq::BODY, offset_of!(rb_iseq_struct, body)),
            (iseq::SIZE, offset_of!(rb_iseq_constant_body, iseq_size)),
            (iseq::ENCODED, offset_of!(rb_iseq_constant_body, iseq_encoded)),
            (iseq::PATH, offset_of!(rb_iseq_constant_body, location.pathobj)),
            (iseq::LABEL, offset_of!(rb_iseq_constant_body, location.label)),
            (layout.iseq_info, body),
            (iseq::INFO_COUNT, offset_of!(rb_iseq_constant_body, insns_info.size) - body),
            (iseq::INFO_INDEX, offset_of!(rb_iseq_constant_body, insns_info.succ_index_table) - body),
            (iseq::INFO_ENTRY_SIZE, size_of::<iseq_insn_info_entry>()),
            (layout.iseq_parent, offset_of!(rb_iseq_constant_body, parent_iseq)),
            (layout.iseq_parent + iseq::CALL_DATA, offset_of!(rb_iseq_constant_body, call_data)),
            (iseq::PARAM_FLAGS, offset_of!(rb_iseq_constant_body, param.flags)),
            (iseq::PARAM_BLOCK, offset_of!(rb_iseq_constant_body, param.block_start)),
            (layout.iseq_local_table, offset_of!(rb_iseq_constant_body, local_table)),
            (layout.iseq_local_count, offset_of!(rb_iseq_constant_body, local_table_size)),
            (cfp::SELF, offset_of!(rb_control_frame_struct, self_)),
            (method::CALLED_ID, offset_of!(rb_method_entry_struct, called_id)),
            (method::DEFINITION, offset_of!(rb_method_entry_struct, def)),
            (method::OWNER, offset_of!(rb_method_entry_struct, owner)),
            (method::BODY, offset_of!(rb_method_definition_struct, body)),
            (method::ORIGINAL_ID, offset_of!(rb_method_definition_struct, original_id)),
            (thread::RACTOR, offset_of!(rb_thread_struct, ractor)),
            (thread::VM, offset_of!(rb_thread_struct, vm)),
            (layout.thread_ec, offset_of!(rb_thread_struct, ec)),
            (layout.thread_status, offset_of!(rb_thread_struct, _bitfield_1)),
            (layout.thread_locking_mutex, offset_of!(rb_thread_struct, locking_mutex)),
            (layout.thread_join_list, offset_of!(rb_thread_struct, join_list)),
            (layout.thread_root_fiber, offset_of!(rb_thread_struct, root_fiber)),
            (layout.thread_name, offset_of!(rb_thread_struct, name)),
            (vm::RACTORS, offset_of!(rb_vm_struct, ractor.set)),
            (vm::MAIN_RACTOR, offset_of!(rb_vm_struct, ractor.main_ractor)),
            (vm::MAIN_THREAD, offset_of!(rb_vm_struct, ractor.main_thread)),
            (layout.ractor_threads, offset_of!(rb_ractor_struct, threads.set)),
            (values::CLASS, offset_of!(RBasic, klass)),
            (values::CONTENTS, size_of::<RBasic>()),
            (string::POINTER, offset_of!(RString, as_.heap.ptr)),
            (array::LENGTH, offset_of!(RArray, as_.heap.len)),
            (array::POINTER, offset_of!(RArray, as_.heap.ptr)),
            (st::COUNT, offset_of!(st_table, num_entries)),
            (st::ENTRIES_START, offset_of!(st_table, entries_start)),
            (st::ENTRIES_BOUND, offset_of!(st_table, entries_bound)),
            (st::ENTRIES, offset_of!(st_table, entries)),
        ];
        for (index, (ours, theirs)) in pairs.into_iter().chain($series!(layout)).enumerate() {
            assert_eq!(ours, theirs as u64, "field {index} of {}", stringify!($module));
        }
        assert!(layout.thread_length() <= thread);
    })+};
}

fn pthread(layout: &Layout) -> u64 {
    let (Pthread::InThread(offset) | Pthread::InNativeThread(offset)) = layout.thread_pthread;
    offset
}

macro_rules! with_gvl {
    ($layout:ident) => {
        [
            (pthread($layout), offset_of!(rb_thread_struct, thread_id)),
            ($layout.ractor_gvl_owner, offset_of!(rb_ractor_struct, threads.gvl.owner)),
        ]
    };
}

macro_rules! with_scheduler {
    ($layout:ident) => {
        [
            (pthread($layout), offset_of!(rb_native_thread, thread_id)),
            ($layout.ractor_gvl_owner, offset_of!(rb_ractor_struct, threads.sched.running)),
        ]
    };
}

macro_rules! with_coroutines {
    ($layout:ident) => {
        with_scheduler!($layout).into_iter().chain([
            ($layout.thread_coroutine.unwrap(), offset_of!(rb_thread_struct, sched.context)),
            ($layout.thread_ready_node, offset_of!(rb_thread_struct, sched.node.readyq)),
            (
                $layout.thread_waiting_reason.unwrap().flags,
                offset_of!(rb_thread_struct, sched.waiting_reason.flags),
            ),
            (
                $layout.thread_waiting_reason.unwrap().fd,
                offset_of!(rb_thread_struct, sched.waiting_reason.data.fd),
            ),
        ])
    };
}

#[test]
fn every_patch_release_has_the_layout_of_its_series() {
    releases!(with_gvl: 3, 1,
        0 ruby_3_1_0, 1 ruby_3_1_1, 2 ruby_3_1_2, 3 ruby_3_1_3, 4 ruby_3_1_4,
        5 ruby_3_1_5, 6 ruby_3_1_6, 7 ruby_3_1_7);
    releases!(with_scheduler: 3, 2,
        0 ruby_3_2_0, 1 ruby_3_2_1, 2 ruby_3_2_2, 3 ruby_3_2_3, 4 ruby_3_2_4,
        5 ruby_3_2_5, 6 ruby_3_2_6, 7 ruby_3_2_7, 8 ruby_3_2_8, 9 ruby_3_2_9,
        10 ruby_3_2_10, 11 ruby_3_2_11);
    releases!(with_coroutines: 3, 3,
        0 ruby_3_3_0, 1 ruby_3_3_1, 2 ruby_3_3_2, 3 ruby_3_3_3, 4 ruby_3_3_4,
        5 ruby_3_3_5, 6 ruby_3_3_6, 7 ruby_3_3_7, 8 ruby_3_3_8, 9 ruby_3_3_9,
        10 ruby_3_3_10, 11 ruby_3_3_11, 12 ruby_3_3_12, 13 ruby_3_3_13);
    releases!(with_coroutines: 3, 4,
        0 ruby_3_4_0, 1 ruby_3_4_1, 2 ruby_3_4_2, 3 ruby_3_4_3, 4 ruby_3_4_4,
        5 ruby_3_4_5, 6 ruby_3_4_6, 7 ruby_3_4_7, 8 ruby_3_4_8, 9 ruby_3_4_9,
        10 ruby_3_4_10, 11 ruby_3_4_11, 12 ruby_3_4_12);
    releases!(with_coroutines: 4, 0,
        0 ruby_4_0_0, 1 ruby_4_0_1, 2 ruby_4_0_2, 3 ruby_4_0_3, 4 ruby_4_0_4,
        5 ruby_4_0_5, 6 ruby_4_0_6, 7 ruby_4_0_7, 8 ruby_4_0_8, 9 ruby_4_0_9);
}

#[test]
fn a_later_patch_release_has_a_layout_and_another_series_has_none() {
    assert!(Layout::of(Version(3, 4, 99)).is_some() && Layout::of(Version(4, 0, 99)).is_some());
    assert!(Layout::of(Version(3, 0, 7)).is_none() && Layout::of(Version(4, 1, 0)).is_none());
}
