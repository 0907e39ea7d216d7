//! A Ruby's layout, from its own DWARF. The shape of a struct says how it is used, so no version is
//! tested here. What only a macro or the code knows is taken from the nearest table.

mod heap;
mod reader;
mod stacks;
mod threads;
mod values;

use stackbraid_unwind::Binary;

use self::reader::Reader;
use crate::layout::{Faults, Feature, Layout};

/// Every struct that a path begins with.
const STRUCTS: &[&str] = &[
    "RArray",
    "RBasic",
    "RClass",
    "RHash",
    "RObject",
    "RString",
    "RStruct",
    "RSymbol",
    "RTypedData",
    "ar_table_struct",
    "fiber_pool",
    "fiber_pool_allocation",
    "heap_page",
    "id_entry_dir",
    "iseq_insn_info_entry",
    "rb_call_data",
    "rb_callable_method_entry_struct",
    "rb_callcache",
    "rb_callinfo",
    "rb_classext_struct",
    "rb_const_entry_struct",
    "rb_control_frame_struct",
    "rb_execution_context_struct",
    "rb_fiber_struct",
    "rb_fields",
    "rb_heap_struct",
    "rb_id_table",
    "rb_iseq_constant_body",
    "rb_iseq_struct",
    "rb_method_definition_struct",
    "rb_mutex_struct",
    "rb_native_thread",
    "rb_objspace",
    "rb_ractor_struct",
    "rb_shape",
    "rb_thread_struct",
    "rb_vm_struct",
    "rb_waiting_list",
    "st_table",
    "st_table_entry",
    "sym_id_entry",
    "vm_svar",
    "zjit_jit_frame",
];

/// `None` if no DWARF describes the VM. A stripped Ruby often has that of its JITs.
pub fn layout(binary: &Binary, nearest: &Layout) -> Option<Layout> {
    let types = binary.types(STRUCTS)?;
    types.member("rb_thread_struct")?;
    let mut reader = Reader { types, feature: Feature::Stacks, faults: Faults::NONE };
    let mut layout = *nearest;
    stacks::read(&mut reader, &mut layout);
    threads::read(&mut reader, &mut layout);
    values::read(&mut reader, &mut layout);
    heap::read(&mut reader, &mut layout);
    Some(Layout { faults: reader.faults, ..layout })
}
