//! Objects of each type, among the constants that Ruby defines as it starts. A program may remove
//! one, so a constant that is missing is no fault.

use stackbraid_snapshot::{Address, WORD};

use super::expect::{Checked, Process, expect};
use crate::layout::Fault;
use crate::layout::values::CLASS;
use crate::object::{ClassName, ID_SCOPE_BITS, Value};

/// The names of IDs and of classes.
pub fn check_names(process: Process<'_>) -> Checked {
    let (heap, object) = (process.heap, process.exported("rb_cObject")?);
    expect("tLAST_OP_ID", || {
        let last = heap.objects.layout.last_operator_id;
        let is_word = |name: String| name.starts_with(char::is_alphabetic);
        let next = heap.id_name((last + 1) << ID_SCOPE_BITS)?;
        Some(is_word(next) && !heap.id_name(last).is_some_and(is_word))
    })?;
    let name = |class| heap.class_name(class, &heap.objects.slot(class)?);
    expect("rb_classext_struct.classpath", || {
        Some(name(object)? == ClassName::Path("Object".into()))
    })?;
    expect("rb_classext_struct.as.singleton_class", || {
        Some(name(process.pointer(object + CLASS)?)? == ClassName::SingletonOf(object))
    })
}

fn constant(process: Process<'_>, module: Address, name: &str) -> Option<Address> {
    let objects = process.heap.objects;
    let entry =
        process.look_up(objects.class_table(module, objects.layout.values.constants), name)?;
    process.pointer(entry + WORD)
}

/// Checks `module::name`, if there is one.
fn expect_constant(
    process: Process<'_>,
    (module, name): (&'static str, &str),
    field: &'static str,
    holds: impl FnOnce(Address, Value) -> Option<bool>,
) -> Checked {
    let found = process.exported(module).ok().and_then(|module| constant(process, module, name));
    let Some(value) = found else { return Ok(()) };
    expect(field, || holds(value, process.heap.objects.value(value).ok()?))
}

/// The keys of a Hash, if they are Symbols and as many as it says.
fn keys(process: Process<'_>, hash: Value) -> Option<Vec<String>> {
    const MOST_ENTRIES: u64 = 64;
    let (heap, Value::Hash(hash)) = (process.heap, hash) else { return None };
    let table = heap.objects.table(hash).ok()?;
    let name = |key| match heap.objects.value(key).ok()? {
        Value::Symbol(symbol) => heap.symbol_name(symbol),
        _ => None,
    };
    let entries = table.entries(heap.objects.memory, MOST_ENTRIES).ok()?;
    let names: Vec<_> = entries.iter().map(|entry| name(entry.key)).collect::<Option<_>>()?;
    (names.len() as u64 == table.count).then_some(names)
}

pub fn check(process: Process<'_>) -> Checked {
    let (heap, objects) = (process.heap, process.heap.objects);
    let (object, integer) = (process.exported("rb_cObject")?, process.exported("rb_cInteger")?);
    expect("rb_classext_struct.super", || Some(objects.ancestors(integer).any(|at| at == object)))?;
    if constant(process, object, "Object") != Some(object) {
        return Err(Fault("rb_classext_struct.const_tbl"));
    }
    expect("RUBY_Qnil", || Some(process.is_nil_or_string(process.exported("rb_output_fs").ok()?)))?;
    expect_constant(process, ("rb_mGC", "INTERNAL_CONSTANTS"), "st_table", |_, hash| {
        Some(!keys(process, hash)?.is_empty())
    })?;
    expect_constant(process, ("rb_cRubyVM", "DEFAULT_PARAMS"), "ar_table_struct", |_, hash| {
        Some(keys(process, hash)?.iter().any(|key| key == "thread_vm_stack_size"))
    })?;
    expect_constant(process, ("rb_cRubyVM", "INSTRUCTION_NAMES"), "RArray", |names, _| {
        Some(objects.string(objects.element(names, 0)?)? == "nop")
    })?;
    expect_constant(process, ("rb_cFloat", "MAX"), "RFloat", |_, max| {
        Some(max == Value::Float(f64::MAX))
    })?;
    expect_constant(process, ("rb_mProcess", "RLIM_INFINITY"), "RBignum", |_, limit| {
        let Value::Bignum(limit) = limit else { return None };
        Some(limit.decimal(objects.memory).ok()?? == u64::MAX.to_string())
    })?;
    expect_constant(process, ("rb_mProcess", "Tms"), "rb_shape", |class, _| {
        let members = heap.ivar(class, "__members__").ok()??;
        let Value::Symbol(first) = objects.value(objects.element(members, 0)?).ok()? else {
            return None;
        };
        Some(heap.symbol_name(first)? == "utime")
    })
}
