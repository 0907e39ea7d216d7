//! Where paths begin: modules, global variables and threads, and then all else that the collector
//! starts from.

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_runtime::object_space::RootKind;
use stackbraid_runtime::{Gvl, ListedThread};
use stackbraid_snapshot::{Address, Fields, Registers, WORD};
use stackbraid_unwind::Object;

use super::walkers::{WalkError, Walkers};
use crate::layout::{DATA, EC_FIBER, ec, thread};
use crate::object::{Heap, Objects, Slot, types};

/// Where a thread's or a fiber's struct points back at its object.
const OWN_OBJECT: u64 = 16;
/// Where an `rb_const_entry_t` has its value, and an `rb_global_variable` its data.
const VALUE: u64 = 8;
/// Where an `rb_global_entry` has its ID.
const GLOBAL_ID: u64 = 8;
/// Ruby has more global variables than this before a program starts.
const FEWEST_GLOBALS: u32 = 30;

pub struct Root {
    pub kind: RootKind,
    pub object: Address,
    /// A module is named only if it is shown.
    pub name: Option<String>,
}

/// The roots, in the order of their kinds. Those of `RootKind::Other` may be no objects.
pub fn find(
    heap: Heap<'_>,
    library: &Object,
    walkers: &mut Walkers<'_>,
    threads: &[ListedThread],
    registers: &[Registers],
) -> Result<Vec<Root>, WalkError> {
    let Objects { memory, layout } = heap.objects;
    let named = |kind, object, name: &str| Root { kind, object, name: Some(name.to_owned()) };
    let (mut of_threads, mut in_registers, mut main_sp) = (Vec::new(), Vec::new(), Address::NULL);
    for (index, thread) in threads.iter().enumerate() {
        let name = match &thread.status.name {
            _ if index == 0 => "Thread.main".to_owned(),
            Some(name) => format!("#<Thread {name}>"),
            None => "#<Thread>".to_owned(),
        };
        for owner in [Some(thread.status.id), memory.pointer(thread.context + EC_FIBER)] {
            let object = owner.and_then(|owner| memory.non_null(owner + OWN_OBJECT));
            of_threads.extend(object.map(|object| named(RootKind::Thread, object, &name)));
        }
        // A thread notes the end of its machine stack only when it lets go of the GVL.
        let stack = thread.context + layout.ec_stack_start;
        let mut end = memory.pointer(stack + ec::STACK_END).unwrap_or_default();
        if thread.status.gvl == Some(Gvl::Held)
            && let Some(now) = registers_on(heap.objects, stack, registers)
        {
            end = now.sp();
            walkers.interpreter.poke(stack + ec::STACK_END, &end.0.to_le_bytes())?;
            in_registers
                .extend(now.values().map(|word| named(RootKind::Other, Address(word), &name)));
        }
        if index == 0 {
            main_sp = registers_on(heap.objects, stack, registers).map_or(end, Registers::sp);
        }
    }

    let globals = globals(heap, library);
    let (mut roots, vm_object) = (Vec::new(), memory.pointer(heap.vm));
    for (category, object) in walkers.roots(main_sp)? {
        let category = memory.c_string(category, 64).unwrap_or_default();
        roots.push(match (&*String::from_utf8_lossy(&category), globals.get(&object)) {
            // The VM's struct is the data of `$LOAD_PATH`, whose value is made by a getter.
            _ if Some(object) == vm_object => named(RootKind::Other, object, "(vm)"),
            ("global_tbl", Some(name)) => named(RootKind::Global, object, name),
            ("machine_context", _) => named(RootKind::Other, object, "(machine stack)"),
            ("global_list", _) => named(RootKind::Other, object, "(registered by C code)"),
            ("end_proc", _) => named(RootKind::Other, object, "(at_exit)"),
            (other, _) => named(RootKind::Other, object, &format!("({other})")),
        });
    }
    let modules = modules(heap.objects, library).into_iter();
    roots.extend(modules.map(|object| Root { kind: RootKind::Module, object, name: None }));
    roots.extend(of_threads.into_iter().chain(in_registers));
    roots.sort_by_key(|root| root.kind);
    Ok(roots)
}

/// The execution context of an object that is a Thread or a Fiber.
pub fn context_of(heap: Heap<'_>, object: Address, slot: &Slot) -> Option<Address> {
    let (memory, data) = (heap.objects.memory, slot.pointer_at(DATA)?);
    if slot.ruby_type() != types::DATA || memory.pointer(data + OWN_OBJECT)? != object {
        None
    } else if memory.pointer(data + thread::VM)? == heap.vm {
        memory.pointer(data + heap.objects.layout.thread_ec)
    } else {
        let context = data + heap.objects.layout.fiber_ec;
        (memory.pointer(context + EC_FIBER)? == data).then_some(context)
    }
}

/// The registers of the kernel thread that runs on a context's machine stack.
fn registers_on<'a>(
    objects: Objects<'_>,
    stack: Address,
    registers: &'a [Registers],
) -> Option<&'a Registers> {
    let (start, size) =
        (objects.memory.pointer(stack)?, objects.memory.word(stack + ec::STACK_MAXSIZE)?);
    let depth = |registers: &&Registers| start.above(registers.sp());
    registers.iter().min_by_key(depth).filter(|nearest| depth(nearest) <= size)
}

/// The IDs and values of a module's constants.
pub fn constants(objects: Objects<'_>, module: Address) -> Vec<(u64, Address)> {
    let pointer = |at| objects.memory.non_null(at);
    let entries = objects.class_table(module, objects.layout.values.constants);
    entries.into_iter().filter_map(|(id, entry)| Some((id, pointer(entry + VALUE)?))).collect()
}

fn is_module(objects: Objects<'_>, value: Address) -> bool {
    objects.slot(value).is_some_and(|slot| matches!(slot.ruby_type(), types::CLASS | types::MODULE))
}

/// The modules that constants lead to. One that was removed, as by code reloading, keeps its name
/// but is not among them, so that a path shows what holds it.
fn modules(objects: Objects<'_>, library: &Object) -> Vec<Address> {
    let top = library.export("rb_cObject").and_then(|at| objects.memory.non_null(at));
    let (mut modules, mut seen) = (Vec::from_iter(top), FxHashSet::from_iter(top));
    let mut next = 0;
    while let Some(&module) = modules.get(next) {
        let values = constants(objects, module).into_iter().map(|(_, value)| value);
        modules.extend(values.filter(|&value| is_module(objects, value) && seen.insert(value)));
        next += 1;
    }
    modules
}

/// A name for each value of a global variable. Their table is not exported. It is the one whose
/// entries hold their own names (variable.c).
fn globals(heap: Heap<'_>, library: &Object) -> FxHashMap<Address, String> {
    let (objects, memory) = (heap.objects, heap.objects.memory);
    let read = |table: Address| {
        let sizes = memory.lend(table);
        let (capacity, count) = (sizes.u32_at(0)?, sizes.u32_at(4)?);
        if !capacity.is_power_of_two() || !(FEWEST_GLOBALS..capacity).contains(&count) {
            return None;
        }
        let mut names = Vec::new();
        for (id, entry) in objects.id_table(table).ok()? {
            let name = heap.id_name(memory.word(entry + GLOBAL_ID)?)?;
            if !name.starts_with('$') || heap.id_name(id)? != name {
                return None;
            }
            // The data is the value or, for a variable of C's, its address.
            let data = memory.pointer(memory.pointer(entry)? + VALUE)?;
            names.extend(memory.pointer(data).map(|value| (value, name.clone())));
            names.push((data, name));
        }
        names.sort();
        (!names.is_empty()).then(|| names.into_iter().collect())
    };
    let in_variables = |(_, bytes): (Address, Vec<u8>)| {
        bytes.chunks_exact(WORD as usize).find_map(|word| read(word.pointer_at(0)?))
    };
    objects.variables(library).into_iter().find_map(in_variables).unwrap_or_default()
}
