//! The table against bindings that were generated from each release's own headers.

use std::mem::offset_of;

use super::tables::{Fit, nearest};
use super::values::{array, string};
use super::*;

macro_rules! releases {
    ($series:ident: $major:literal, $minor:literal, $($patch:literal $module:ident),+) => {$({
        use rbspy_ruby_structs::$module::*;
        let (layout, fit) = nearest(Version($major, $minor, $patch)).unwrap();
        assert_eq!(fit, Fit::Release);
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
            (layout.iseq_body, offset_of!(rb_iseq_struct, body)),
            (layout.iseq_size, offset_of!(rb_iseq_constant_body, iseq_size)),
            (layout.iseq_encoded, offset_of!(rb_iseq_constant_body, iseq_encoded)),
            (layout.iseq_path, offset_of!(rb_iseq_constant_body, location.pathobj)),
            (layout.iseq_label, offset_of!(rb_iseq_constant_body, location.label)),
            (layout.iseq_info, body),
            (layout.iseq_info_count, offset_of!(rb_iseq_constant_body, insns_info.size)),
            (layout.iseq_info_index, offset_of!(rb_iseq_constant_body, insns_info.succ_index_table)),
            (layout.iseq_info_entry_size, size_of::<iseq_insn_info_entry>()),
            (layout.iseq_parent, offset_of!(rb_iseq_constant_body, parent_iseq)),
            (layout.iseq_call_data, offset_of!(rb_iseq_constant_body, call_data)),
            (layout.iseq_param_flags, offset_of!(rb_iseq_constant_body, param.flags)),
            (layout.iseq_param_block, offset_of!(rb_iseq_constant_body, param.block_start)),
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
            (layout.thread_group, offset_of!(rb_thread_struct, thgroup)),
            (layout.thread_blocking, offset_of!(rb_thread_struct, blocking)),
            (layout.ractor_main_thread, offset_of!(rb_ractor_struct, threads.main)),
            (vm::RACTORS, offset_of!(rb_vm_struct, ractor.set)),
            (layout.vm_main_ractor, offset_of!(rb_vm_struct, ractor.main_ractor)),
            (layout.vm_main_thread, offset_of!(rb_vm_struct, ractor.main_thread)),
            (layout.ractor_threads, offset_of!(rb_ractor_struct, threads.set)),
            (values::CLASS, offset_of!(RBasic, klass)),
            (values::CONTENTS, size_of::<RBasic>()),
            (string::POINTER, offset_of!(RString, as_.heap.ptr)),
            (array::LENGTH, offset_of!(RArray, as_.heap.len)),
            (array::POINTER, offset_of!(RArray, as_.heap.ptr)),
            (layout.values.st.count, offset_of!(st_table, num_entries)),
            (layout.values.st.entries_start, offset_of!(st_table, entries_start)),
            (layout.values.st.entries_bound, offset_of!(st_table, entries_bound)),
            (layout.values.st.entries, offset_of!(st_table, entries)),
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
fn a_later_version_is_known_to_be_later_than_its_table() {
    let fit = |version| nearest(version).map(|(_, fit)| fit);
    assert_eq!([Version(3, 2, 99), Version(4, 0, 99)].map(fit), [Some(Fit::Series); 2]);
    assert_eq!([Version(3, 5, 0), Version(4, 1, 0)].map(fit), [Some(Fit::EarlierSeries); 2]);
    assert_eq!(fit(Version(3, 0, 7)), None);
}
