//! The page that holds `Object`, and what the main thread's context has stored.

use stackbraid_snapshot::{Address, WORD};

use super::expect::{Checked, Process, expect};
use crate::object::Value;

pub fn check(process: Process<'_>) -> Checked {
    let (objects, layout) = (process.heap.objects, &process.heap.objects.layout.heap);
    let (object, context) = (process.exported("rb_cObject")?, process.context()?);
    expect("heap_page", || {
        let body = Address(object.0 & !(layout.page_size - 1));
        let page = process.pointer(body)?;
        let (start, sizes) = (
            process.pointer(page + layout.page_start)?,
            process.u32(page + layout.page_slot_size)?,
        );
        let (size, count) = (u64::from(sizes & 0xffff), u64::from(sizes >> 16));
        let unused = layout.page_size.checked_sub(size * count)?;
        Some(
            (WORD..=unused).contains(&start.above(body))
                && unused <= 2 * size
                && object.above(start).is_multiple_of(size)
                && layout.page_body.is_none_or(|at| process.pointer(page + at) == Some(body)),
        )
    })?;
    expect("rb_execution_context_struct.local_storage", || {
        let table = process.pointer(context + layout.ec_local_storage)?;
        // The table of the recursion guard follows it.
        let next =
            objects.value(process.pointer(context + layout.ec_local_storage + WORD)?).ok()?;
        let is_table = table.is_null() || objects.id_table(table).is_ok();
        Some(is_table && matches!(next, Value::Nil | Value::Hash(_)))
    })?;
    let Some(storage) = layout.ec_storage else { return Ok(()) };
    expect("rb_execution_context_struct.storage", || {
        let value = objects.value(process.pointer(context + storage)?).ok()?;
        Some(matches!(value, Value::Nil | Value::Hash(_)))
    })
}
