//! Memory that an object counts as its own, and that may never have been touched: a thread's VM
//! stack, and the spare capacity of a String or an Array.

use stackbraid_snapshot::{Address, Fields, PAGE_SIZE, WORD};

use super::pages::Placed;
use super::roots::context_of;
use crate::layout::ec;
use crate::object::{Heap, Value};

/// A smaller object lies among others, so that its pages are resident anyway.
const SMALLEST: u64 = 64 << 10;

/// How many of an object's `size` bytes are not resident.
pub fn untouched_bytes(heap: Heap<'_>, object: Placed, size: u64) -> u64 {
    if size < SMALLEST {
        return 0;
    }
    let Some((start, length)) = reserved(heap, object, size - object.size) else { return 0 };
    let (mut done, mut untouched) = (0, 0);
    while done < length {
        let at_hand = heap.objects.memory.lend(start + done).len() as u64;
        let in_page = ((start + done).page() + PAGE_SIZE).above(start + done).min(length - done);
        untouched += if at_hand == 0 { in_page } else { 0 };
        done += at_hand.max(in_page);
    }
    untouched
}

fn reserved(heap: Heap<'_>, object: Placed, outside: u64) -> Option<(Address, u64)> {
    match Value::of_slot(heap.objects.layout, object.address, &object.slot) {
        Value::String(string) => Some((string.start, outside)),
        Value::Array(elements) => Some((elements.start, outside)),
        _ => {
            let context = heap.objects.memory.lend(context_of(heap, object.address, &object.slot)?);
            let length = context.word_at(ec::VM_STACK_SIZE)?.checked_mul(WORD)?;
            Some((context.pointer_at(ec::VM_STACK)?, length.min(outside)))
        }
    }
}
