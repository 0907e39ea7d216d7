//! Execution contexts, control frames, iseqs and method entries (vm_core.h, method.h).

use stackbraid_snapshot::WORD;
use stackbraid_snapshot::plan::MAX_READ_LENGTH;

use super::reader::Reader;
use crate::layout::iseq::{HAS_BLOCK, kind};
use crate::layout::{Feature, Layout, call, cfp, ec, method, vm};
use crate::object::{SLOT_SIZE, imemo};
use crate::stack::control;

/// The capture copies no more of one control frame, and no more of an iseq's body.
const LARGEST_FRAME: u64 = 128;
const LARGEST_BODY: u64 = 1024;

pub fn read(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    dwarf.begin(Feature::Stacks);
    dwarf.fixed(&[(vm::RACTORS, "rb_vm_struct.ractor.set")]);
    layout.vm_main_ractor = dwarf.word("rb_vm_struct.ractor.main_ractor");
    layout.vm_main_thread = dwarf.word("rb_vm_struct.ractor.main_thread");
    contexts(dwarf, layout);
    frames(dwarf, layout);
    iseqs(dwarf, layout);
    methods(dwarf);

    dwarf.begin(Feature::Values);
    layout.iseq_param_flags = dwarf.at_least(8, "rb_iseq_constant_body.param.flags");
    layout.iseq_param_block = dwarf.u32("rb_iseq_constant_body.param.block_start");
    let has_block = "rb_iseq_constant_body.param.flags.has_block";
    let bit = dwarf.bits(has_block).bit_offset;
    dwarf.require(bit == 8 * layout.iseq_param_flags + u64::from(HAS_BLOCK.ilog2()), has_block);

    dwarf.begin(Feature::TailCalls);
    calls(dwarf, layout);

    dwarf.begin(Feature::Stacks);
    dwarf.require(layout.iseq_body_length() <= LARGEST_BODY, "rb_iseq_constant_body");
}

fn contexts(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    let start = dwarf.word("rb_execution_context_struct.machine.stack_start");
    layout.ec_stack_start = start;
    dwarf.require(layout.ec_length() <= MAX_READ_LENGTH, "rb_execution_context_struct.machine");
    dwarf.fixed(&[
        (ec::VM_STACK, "rb_execution_context_struct.vm_stack"),
        (ec::VM_STACK_SIZE, "rb_execution_context_struct.vm_stack_size"),
        (ec::CFP, "rb_execution_context_struct.cfp"),
        (ec::TAG, "rb_execution_context_struct.tag"),
        (ec::THREAD, "rb_execution_context_struct.thread_ptr"),
        (start + ec::STACK_END, "rb_execution_context_struct.machine.stack_end"),
        (start + ec::STACK_MAXSIZE, "rb_execution_context_struct.machine.stack_maxsize"),
    ]);
}

fn frames(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.frame_size = dwarf.size("rb_control_frame_struct");
    layout.frame_jit_return = dwarf.word("rb_control_frame_struct.jit_return");
    let sizes = layout.frame_jit_return.max(cfp::EP) + WORD..=LARGEST_FRAME;
    dwarf.require(sizes.contains(&layout.frame_size), "rb_control_frame_struct");
    dwarf.fixed(&[
        (cfp::PC, "rb_control_frame_struct.pc"),
        (cfp::SP, "rb_control_frame_struct.sp"),
        (cfp::ISEQ, "rb_control_frame_struct.iseq|rb_control_frame_struct._iseq"),
        (cfp::SELF, "rb_control_frame_struct.self"),
        (cfp::EP, "rb_control_frame_struct.ep"),
    ]);
    dwarf.fixed_values(&control::CONSTANTS);
    layout.has_zjit_frames = dwarf.has("zjit_jit_frame");
    if layout.has_zjit_frames {
        dwarf.fixed(&[(0, "zjit_jit_frame.pc"), (WORD, "zjit_jit_frame.iseq")]);
    }
    // Ruby 3.2 dropped this field along with the YJIT that was written in C.
    layout.jit_publishes_frames_early = dwarf.has("rb_iseq_constant_body.yjit_blocks");
}

fn iseqs(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.iseq_body = dwarf.word("rb_iseq_struct.body");
    dwarf.require(layout.iseq_body < SLOT_SIZE as u64, "rb_iseq_struct.body");
    layout.iseq_type = dwarf.u32("rb_iseq_constant_body.type");
    layout.iseq_size = dwarf.u32("rb_iseq_constant_body.iseq_size");
    layout.iseq_encoded = dwarf.word("rb_iseq_constant_body.iseq_encoded");
    layout.iseq_path = dwarf.word("rb_iseq_constant_body.location.pathobj");
    layout.iseq_label = dwarf.word("rb_iseq_constant_body.location.label");
    layout.iseq_info = dwarf.word("rb_iseq_constant_body.insns_info.body");
    layout.iseq_info_count = dwarf.u32("rb_iseq_constant_body.insns_info.size");
    layout.iseq_info_index = dwarf.word("rb_iseq_constant_body.insns_info.succ_index_table");
    layout.iseq_info_entry_size = dwarf.size("iseq_insn_info_entry");
    let line = dwarf.u32("iseq_insn_info_entry.line_no");
    dwarf.require(line == 0 && layout.iseq_info_entry_size <= 32, "iseq_insn_info_entry.line_no");
    layout.iseq_parent = dwarf.word("rb_iseq_constant_body.parent_iseq");
    layout.iseq_local_table = dwarf.word("rb_iseq_constant_body.local_table");
    layout.iseq_local_count = dwarf.u32("rb_iseq_constant_body.local_table_size");
    dwarf.fixed_values(&[
        (imemo::ISEQ, "imemo_iseq"),
        (kind::METHOD.into(), "ISEQ_TYPE_METHOD"),
        (kind::BLOCK.into(), "ISEQ_TYPE_BLOCK"),
        (kind::RESCUE.into(), "ISEQ_TYPE_RESCUE"),
        (kind::ENSURE.into(), "ISEQ_TYPE_ENSURE"),
        (kind::EVAL.into(), "ISEQ_TYPE_EVAL"),
        (kind::PLAIN.into(), "ISEQ_TYPE_PLAIN"),
    ]);
}

fn methods(dwarf: &mut Reader<'_>) {
    dwarf.fixed(&[
        (method::DEFINITION, "rb_callable_method_entry_struct.def"),
        (method::CALLED_ID, "rb_callable_method_entry_struct.called_id"),
        (method::OWNER, "rb_callable_method_entry_struct.owner"),
        (0, "rb_method_definition_struct.type"),
        (method::BODY, "rb_method_definition_struct.body.iseq.iseqptr"),
        (method::BODY, "rb_method_definition_struct.body.cfunc.func"),
        (method::INVOKER, "rb_method_definition_struct.body.cfunc.invoker"),
        (method::ORIGINAL_ID, "rb_method_definition_struct.original_id"),
        (method::SVAR_DISPLACED, "vm_svar.cref_or_me"),
    ]);
    dwarf.fixed_values(&[
        (imemo::MENT, "imemo_ment"),
        (imemo::SVAR, "imemo_svar"),
        (method::TYPE_ISEQ.into(), "VM_METHOD_TYPE_ISEQ"),
        (method::TYPE_CFUNC.into(), "VM_METHOD_TYPE_CFUNC"),
    ]);
}

fn calls(dwarf: &mut Reader<'_>, layout: &mut Layout) {
    layout.iseq_call_data = dwarf.word("rb_iseq_constant_body.call_data");
    let size = dwarf.size("rb_call_data");
    dwarf.require(size == call::DATA_SIZE, "rb_call_data");
    dwarf.fixed(&[
        (0, "rb_call_data.ci"),
        (call::DATA_CACHE, "rb_call_data.cc"),
        (call::CACHE_METHOD, "rb_callcache.cme_"),
        (call::INFO_NAME, "rb_callinfo.mid"),
        (call::INFO_FLAGS, "rb_callinfo.flag"),
    ]);
    if let Some(bit) = dwarf.enumerator("VM_CALL_TAILCALL_bit") {
        layout.tail_call_flag = 1 << (bit % 64);
    }
}
