//! The main thread's execution context, its first control frames, and iseqs.

use stackbraid_snapshot::{Address, Fields, PAGE_SIZE, WORD};

use super::expect::{Checked, Process, expect};
use crate::layout::iseq::kind;
use crate::layout::{Fault, cfp, ec};
use crate::object::{Value, imemo};
use crate::stack::control::is_frame_flags;

/// The frames at the root, which change least.
const FRAMES: u64 = 3;
const LARGEST_STACK: u64 = 1 << 40;
const MOST_ENTRIES: u32 = 64;

pub fn check(process: Process<'_>) -> Checked {
    let (context, layout) = (process.context()?, process.heap.objects.layout);
    let field = |offset| process.pointer(context + offset).unwrap_or_default();
    let start = field(layout.ec_stack_start);
    let is_on_stack = |at: Address| at.is_null() || start.above(at) < LARGEST_STACK;
    expect("rb_execution_context_struct.machine", || {
        let size = field(layout.ec_stack_start + ec::STACK_MAXSIZE).0;
        let end = field(layout.ec_stack_start + ec::STACK_END);
        let is_sound = is_on_stack(field(ec::TAG)) && is_on_stack(end);
        Some(is_sound && (PAGE_SIZE..start.0).contains(&size))
    })?;

    let stack = field(ec::VM_STACK);
    let end = stack + field(ec::VM_STACK_SIZE).0.wrapping_mul(WORD);
    let used = end.above(field(ec::CFP));
    expect("rb_control_frame_struct", || {
        Some(used > 0 && used <= end.above(stack) && used.is_multiple_of(layout.frame_size))
    })?;
    // The leaf may be half written.
    for depth in 1..=(used / layout.frame_size - 1).clamp(1, FRAMES) {
        let frame = end - depth * layout.frame_size;
        let field = |offset| process.pointer(frame + offset);
        expect("rb_control_frame_struct.ep", || {
            Some(is_frame_flags(process.pointer(field(cfp::EP)?)?.0))
        })?;
        expect("rb_control_frame_struct.sp", || Some((stack..end).contains(&field(cfp::SP)?)))?;
        expect("rb_control_frame_struct.self", || {
            Some(process.heap.objects.value(field(cfp::SELF)?).is_ok())
        })?;
        if depth > 1 {
            continue;
        }
        expect("rb_control_frame_struct.jit_return", || {
            let is_last = layout.frame_jit_return + WORD == layout.frame_size;
            Some(field(layout.frame_jit_return)?.is_null() && is_last)
        })?;
        // A fiber's first frame has no iseq.
        if let Some(iseq) = field(cfp::ISEQ).and_then(Address::non_null) {
            let body = check_iseq(process, iseq)?;
            expect("rb_control_frame_struct.pc", || {
                let words = field(cfp::PC)?.above(body.pointer_at(layout.iseq_encoded)?) / WORD;
                Some(words <= body.u32_at(layout.iseq_size)?.into())
            })?;
        }
    }
    Ok(())
}

/// Returns its body.
pub fn check_iseq(process: Process<'_>, iseq: Address) -> Checked<Vec<u8>> {
    let (objects, layout) = (process.heap.objects, process.heap.objects.layout);
    let slot = objects.slot(iseq).filter(|slot| slot.imemo_type() == Some(imemo::ISEQ));
    let body = slot
        .and_then(|slot| slot.pointer_at(layout.iseq_body))
        .and_then(|body| objects.memory.bytes(body, layout.iseq_body_length()))
        .ok_or(Fault("rb_iseq_struct.body"))?;
    expect("rb_iseq_constant_body.type", || Some(body.u32_at(layout.iseq_type)? <= kind::PLAIN))?;
    expect("rb_iseq_constant_body.iseq_encoded", || {
        Some(process.is_in_library(process.pointer(body.pointer_at(layout.iseq_encoded)?)?))
    })?;
    expect("rb_iseq_constant_body.location", || {
        let path = body.pointer_at(layout.iseq_path)?;
        objects.string(objects.element(path, 0).unwrap_or(path))?;
        Some(matches!(objects.value(body.pointer_at(layout.iseq_label)?), Ok(Value::String(_))))
    })?;
    expect("rb_iseq_constant_body.insns_info", || {
        let (count, words) = (body.u32_at(layout.iseq_info_count)?, body.u32_at(layout.iseq_size)?);
        let length = u64::from(count.min(MOST_ENTRIES)) * layout.iseq_info_entry_size;
        objects.memory.bytes(body.pointer_at(layout.iseq_info)?, length)?;
        // The index begins with the number of entries up to the first instruction.
        let first = || Some(process.u32(body.pointer_at(layout.iseq_info_index)?)? & 0x7f);
        Some((1..=words).contains(&count) && (count == 1 || first()? == 1))
    })?;
    Ok(body)
}
