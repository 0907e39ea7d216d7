//! The references and sizes of the commonest objects, read by hand. The walkers take hundreds of
//! instructions for each, and these types are nearly all of a large heap.

use rustc_hash::FxHashMap;
use stackbraid_snapshot::{Address, Fields, WORD};

use super::pages::Placed;
use super::walkers::Walkers;
use crate::layout::values::{CLASS, HashTable, array, st, string, user_flag};
use crate::object::{Heap, RHash, Value, Words, types};

/// A String's contents belong to the program's code.
const STRING_NOFREE: u64 = user_flag(18);
/// Where a String keeps its capacity, or the String that it shares with; and the same for an Array.
const STRING_AUX: u64 = 32;
const ARRAY_AUX: u64 = 24;
/// UTF-16 and UTF-32 end in more than one NUL.
const WIDE_ENCODINGS: std::ops::RangeInclusive<u8> = 3..=8;
const AR_TABLE_SIZE: u64 = 128;
/// An `st_table` with no more than two to the power of this many entries has no bins.
const MOST_POWER_WITHOUT_BINS: u8 = 4;

#[derive(Default)]
pub struct Decoder {
    /// What objects own outside their slots, by their shape and the number of variables there.
    outside: FxHashMap<(u64, u64), u64>,
}

impl Decoder {
    /// Passes on every value in an object, and returns its size. `None` if it takes the walkers.
    pub fn decode(
        &mut self,
        heap: Heap<'_>,
        walkers: &mut Walkers<'_>,
        Placed { address, size, slot }: Placed,
        found: &mut impl FnMut(Address),
    ) -> Option<u64> {
        let (memory, layout) = (heap.objects.memory, heap.objects.layout);
        let has = |flags: u64| slot.flags() & flags != 0;
        let each = |words: Words, found: &mut dyn FnMut(Address)| {
            let bytes = memory.lend(words.start).get(..words.length.checked_mul(WORD)? as usize)?;
            bytes.as_chunks().0.iter().for_each(|&word| found(Address(u64::from_le_bytes(word))));
            Some(())
        };
        if has(layout.heap.generic_ivars_flags) && slot.ruby_type() != types::OBJECT {
            return None;
        }
        let outside = match Value::of_slot(layout, address, &slot) {
            Value::Float(_) => return Some(size),
            Value::String(_) if !has(string::NOT_EMBEDDED) => 0,
            Value::String(_) if has(layout.heap.shared_flag) => {
                found(slot.pointer_at(STRING_AUX)?);
                0
            }
            Value::String(_) if has(STRING_NOFREE) => 0,
            Value::String(string) if !WIDE_ENCODINGS.contains(&string.encoding.0) => {
                slot.word_at(STRING_AUX)?.checked_add(1)?
            }
            Value::Array(_) if !has(array::EMBEDDED) && has(layout.heap.shared_flag) => {
                found(slot.pointer_at(ARRAY_AUX)?);
                0
            }
            Value::Array(elements) => {
                each(elements, found)?;
                match slot.word_at(ARRAY_AUX)? {
                    _ if has(array::EMBEDDED) => 0,
                    _ if has(layout.heap.shared_root_flag) => elements.length * WORD,
                    capacity => capacity.checked_mul(WORD)?,
                }
            }
            Value::Struct(members) => {
                each(members, found)?;
                if members.start.above(address) < size { 0 } else { members.length * WORD }
            }
            Value::Hash(hash) => decode_hash(heap, hash, found)?,
            Value::Other(_) if slot.ruby_type() == types::OBJECT => {
                let ivars = heap.ivar_words(address, &slot)?;
                each(ivars, found)?;
                let key = (slot.flags() >> 32, ivars.length);
                match self.outside.get(&key) {
                    _ if ivars.start.above(address) < size => 0,
                    Some(&outside) => outside,
                    None => {
                        let outside = walkers.size(address).ok()?.checked_sub(size)?;
                        *self.outside.entry(key).or_insert(outside)
                    }
                }
            }
            _ => return None,
        };
        found(slot.pointer_at(CLASS)?);
        size.checked_add(outside)
    }
}

/// Returns the size of what it owns outside its slot.
fn decode_hash(heap: Heap<'_>, hash: RHash, found: &mut impl FnMut(Address)) -> Option<u64> {
    let memory = heap.objects.memory;
    for entry in heap.objects.table(hash).ok()?.lent_entries(memory)? {
        found(entry.key);
        found(entry.value);
    }
    let (default, table, own_size) = match heap.objects.layout.values.hash_table {
        HashTable::Behind(offset) => (offset + WORD, hash.slot.pointer_at(offset)?, true),
        HashTable::Embedded { st, .. } => (st - WORD, hash.address + st, false),
    };
    found(hash.slot.pointer_at(default)?);
    if !hash.has_st_table() {
        return Some(if own_size && !table.is_null() { AR_TABLE_SIZE } else { 0 });
    }
    // As `st_memsize`. A table begins with the logarithms of its entries, its bins and a bin's size.
    let table = memory.lend(table);
    let &[entries, bins, bin_size] = table.first_chunk()?;
    let power = |exponent: u32| (exponent < 48).then(|| 1u64 << exponent);
    let layout = &heap.objects.layout.values.st;
    let has_bins = match layout.bins {
        Some(offset) => table.word_at(offset)? != 0,
        None => entries > MOST_POWER_WITHOUT_BINS,
    };
    let bins = if has_bins { power(u32::from(bins) + u32::from(bin_size))? } else { 0 };
    Some(power(entries.into())? * st::ENTRY_SIZE + bins + if own_size { layout.size } else { 0 })
}
