//! Finding the VM, its shapes and its interpreter.

use stackbraid_arch::Stop;
use stackbraid_snapshot::{Address, Fields, WORD};
use stackbraid_unwind::{Code, Object};

use crate::accessors::{self, Accessors};
use crate::layout::{cfp, ec, thread};
use crate::object::{Objects, imemo};

/// The root frames among which some bytecode is looked for.
const FRAMES_TO_SEARCH: u64 = 16;

/// The VM, which `rb_gc_count` reads on its way to the collector unless each Ractor has its own.
pub fn find(objects: Objects<'_>, library: &Object) -> Option<Address> {
    ["rb_gc_count", "ruby_vm_at_exit"]
        .into_iter()
        .flat_map(|function| accessors::trace(objects.memory, library, function).0)
        .map(|load| Address(load.value))
        .find(|&candidate| is_vm(objects, candidate) == Some(true))
}

/// Whether the library is loaded and no VM has been made, as in a host that may use Ruby later.
pub fn is_absent(objects: Objects<'_>, library: &Object) -> bool {
    if objects.layout.collects_by_ractor {
        return library.export("rb_cObject").and_then(|at| objects.memory.word(at)) == Some(0);
    }
    let (loads, _) = accessors::trace(objects.memory, library, "rb_gc_count");
    loads.last().is_some_and(|load| {
        load.value == 0
            && library
                .binary
                .data_ranges()
                .any(|range| range.contains(&load.at.above(library.base)))
    })
}

/// The VM, its main thread and that thread's context point at one another.
fn is_vm(objects: Objects<'_>, candidate: Address) -> Option<bool> {
    let pointer = |at| objects.memory.pointer(at);
    let main = pointer(candidate + objects.layout.vm_main_thread)?;
    let context = pointer(main + objects.layout.thread_ec)?;
    let holds = pointer(main + thread::VM)? == candidate
        && pointer(main + thread::RACTOR)? == pointer(candidate + objects.layout.vm_main_ractor)?
        && pointer(context + ec::THREAD)? == main;
    Some(holds)
}

/// The list of shapes, which is allocated once.
pub fn find_shapes(objects: Objects<'_>, library: &Object) -> Option<Address> {
    match library.export("rb_shape_tree") {
        Some(tree) => objects.memory.non_null(tree),
        None => {
            let mut accessors = Accessors::new(objects.memory, library, Address::NULL, &[]);
            match accessors.call("rb_shape_get_shape_by_id", &[0])? {
                Ok(Stop::Returned(first)) => Address(first).non_null(),
                _ => None,
            }
        }
    }
}

/// The start of `vm_exec_core`. Bytecode is a list of addresses in that function.
pub fn find_interpreter_loop(
    objects: Objects<'_>,
    code: &Code,
    library: &Object,
    context: Address,
) -> Option<Address> {
    let pointer = |at| objects.memory.pointer(at);
    let words = objects.memory.word(context + ec::VM_STACK_SIZE)?;
    let root_end = pointer(context + ec::VM_STACK)? + words.wrapping_mul(WORD);
    (1..=FRAMES_TO_SEARCH).find_map(|depth| {
        let slot =
            objects.slot(pointer(root_end - depth * objects.layout.frame_size + cfp::ISEQ)?)?;
        if slot.imemo_type()? != imemo::ISEQ {
            return None;
        }
        let body = slot.pointer_at(objects.layout.iseq_body)?;
        let first_instruction = pointer(pointer(body + objects.layout.iseq_encoded)?)?;
        code.object_at(first_instruction).filter(|object| object.is(library))?;
        code.function_at(first_instruction)
    })
}
