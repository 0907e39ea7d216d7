//! Method entries, and the parts of an iseq that only a real method has.

use stackbraid_snapshot::{Address, Fields, WORD};

use super::expect::{Checked, Process, expect};
use super::stacks::check_iseq;
use crate::layout::iseq::{HAS_BLOCK, kind};
use crate::layout::values::CLASS;
use crate::layout::{Fault, call, method};
use crate::object::{Words, imemo};

const MOST_LOCALS: u32 = 16;
const LONGEST_CODE: u64 = 512;

/// The definition of a method entry, if that has this name and this owner.
fn definition(process: Process<'_>, owner: Address, id: u64, entry: Address) -> Option<Vec<u8>> {
    let (heap, slot) = (process.heap, process.heap.objects.slot(entry)?);
    let is_it = slot.imemo_type()? == imemo::MENT
        && slot.pointer_at(method::OWNER)? == owner
        && heap.id_name(slot.word_at(method::CALLED_ID)?)? == heap.id_name(id)?;
    let at = slot.pointer_at(method::DEFINITION)?;
    if is_it { heap.objects.memory.bytes(at, method::DEFINITION_LENGTH) } else { None }
}

fn methods_of(process: Process<'_>, class: Address) -> Vec<(u64, Address)> {
    let objects = process.heap.objects;
    objects.class_table(class, objects.layout.class_methods)
}

/// A program may redefine any method, and prepend to any class. It leaves some alone.
fn check_c_methods(process: Process<'_>) -> Checked {
    let is_sound = |class, (id, entry)| {
        let definition = definition(process, class, id, entry)?;
        Some(
            definition[0] & method::TYPE_MASK == method::TYPE_CFUNC
                && process.is_in_library(definition.pointer_at(method::BODY)?)
                && process.is_in_library(definition.pointer_at(method::INVOKER)?)
                && process.heap.id_name(definition.word_at(method::ORIGINAL_ID)?)?
                    == process.heap.id_name(id)?,
        )
    };
    let classes = ["rb_cComplex", "rb_cRational", "rb_cMatch", "rb_cBinding"].into_iter();
    let has_one = classes.filter_map(|name| process.exported(name).ok()).any(|class| {
        methods_of(process, class).into_iter().any(|method| is_sound(class, method) == Some(true))
    });
    expect("rb_method_entry_t", || Some(has_one))
}

/// The body of `Ractor.new(*args, name: nil, &block)`, which is written in Ruby. `None` before Ruby
/// has loaded that, and in a program that has replaced it.
fn ractor_new(process: Process<'_>) -> Checked<Option<Vec<u8>>> {
    let (objects, layout) = (process.heap.objects, process.heap.objects.layout);
    let find = || {
        let singleton = process.pointer(process.exported("rb_cRactor").ok()? + CLASS)?;
        let entry = process.look_up(methods_of(process, singleton), "new")?;
        let definition = process.pointer(entry + method::DEFINITION)?;
        let is_ruby = process.u32(definition)? as u8 & method::TYPE_MASK == method::TYPE_ISEQ;
        if is_ruby { process.pointer(definition + method::BODY) } else { None }
    };
    let Some(iseq) = find() else { return Ok(None) };
    let body = check_iseq(process, iseq)?;
    // A path may be the first of two in an Array.
    let text = |offset| {
        body.pointer_at(offset).and_then(|at| objects.string(objects.element(at, 0).unwrap_or(at)))
    };
    if text(layout.iseq_path).is_none_or(|path| !path.starts_with("<internal:")) {
        // With the path in another field, no String would be there, or the label.
        let is_label = text(layout.iseq_path).as_deref() == Some("new");
        return if is_label {
            Err(Fault("rb_iseq_constant_body.location.pathobj"))
        } else {
            Ok(None)
        };
    }
    expect("rb_iseq_constant_body.location.label", || Some(text(layout.iseq_label)? == "new"))?;
    Ok(Some(body))
}

fn locals(process: Process<'_>, body: &[u8]) -> Option<Vec<Option<String>>> {
    let (objects, layout) = (process.heap.objects, process.heap.objects.layout);
    let count = body.u32_at(layout.iseq_local_count).filter(|&count| count <= MOST_LOCALS)?;
    let ids = Words { start: body.pointer_at(layout.iseq_local_table)?, length: count.into() };
    let ids = ids.read(objects.memory, count.into()).ok()?;
    Some(ids.into_iter().map(|id| process.heap.id_name(id.0)).collect())
}

pub fn check(process: Process<'_>) -> Checked {
    check_c_methods(process)?;
    let (memory, layout) = (process.heap.objects.memory, process.heap.objects.layout);
    let Some(body) = ractor_new(process)? else { return Ok(()) };
    expect("rb_iseq_constant_body.type", || Some(body.u32_at(layout.iseq_type)? == kind::METHOD))?;
    expect("rb_iseq_constant_body.parent_iseq", || {
        // `local_iseq` follows it, and in a method is the iseq itself.
        let own =
            process.pointer(body.pointer_at(layout.iseq_parent + WORD)? + layout.iseq_body)?;
        let is_own = memory.bytes(own, WORD * 2)? == body[..WORD as usize * 2];
        Some(body.pointer_at(layout.iseq_parent)?.is_null() && is_own)
    })?;
    expect("rb_iseq_constant_body.local_table", || {
        // The compiler's own variables, which have no names, come before the method's last.
        let names = locals(process, &body)?;
        Some(names.last()?.is_some() && names.iter().flatten().any(|name| name == "name"))
    })?;
    expect("iseq_insn_info_entry", || {
        const LONGEST_METHOD: u32 = 40;
        let first = body.pointer_at(layout.iseq_info)?;
        let line = |index: u32| process.u32(first + u64::from(index) * layout.iseq_info_entry_size);
        let (count, start) = (body.u32_at(layout.iseq_info_count)?, line(0)?);
        let is_near = |index| line(index).is_some_and(|at| at.abs_diff(start) < LONGEST_METHOD);
        Some(
            start > LONGEST_METHOD
                && (1..LONGEST_CODE as u32).contains(&count)
                && (0..count).all(is_near),
        )
    })
}

pub fn check_block_parameter(process: Process<'_>) -> Checked {
    let layout = process.heap.objects.layout;
    let Some(body) = ractor_new(process)? else { return Ok(()) };
    expect("rb_iseq_constant_body.param", || {
        let block = body.u32_at(layout.iseq_param_block)? as usize;
        let name = locals(process, &body)?.get(block)?.clone()?;
        Some(body.u32_at(layout.iseq_param_flags)? & HAS_BLOCK != 0 && name.starts_with('b'))
    })
}

/// Some operand points at the first `rb_call_data`, which has the name of a method.
pub fn check_calls(process: Process<'_>) -> Checked {
    let (objects, layout) = (process.heap.objects, process.heap.objects.layout);
    let Some(body) = ractor_new(process)? else { return Ok(()) };
    let data = body.pointer_at(layout.iseq_call_data).ok_or(Fault("rb_call_data"))?;
    expect("rb_iseq_constant_body.call_data", || {
        let start = body.pointer_at(layout.iseq_encoded)?;
        let code = Words { start, length: body.u32_at(layout.iseq_size)?.into() };
        let name = match process.pointer(data)? {
            Address(packed) if packed & 1 == 1 => packed >> call::PACKED_NAME,
            info => objects.slot(info)?.word_at(call::INFO_NAME)?,
        };
        process.heap.id_name(name)?;
        Some(code.read(objects.memory, LONGEST_CODE).ok()?.contains(&data))
    })
}
