//! Finding a method in one of the JIT's code heaps.

use stackbraid_snapshot::{Address, WORD};

use super::body::{Functions, Located};
use super::{Found, Vm};
use crate::format::native_map::{self, InlineRecord};
use crate::model::{Body, MapPlace, Witness};

/// A heap's map has a nibble for each bucket of code, in words of eight.
const BUCKET: u64 = 32;
const BUCKETS_IN_WORD: u64 = 8;
const CODE_ALIGNMENT: u64 = 4;
/// In place of a header, a block of stubs has its kind, which is at most this.
const LAST_STUB_KIND: u64 = 15;

// The descriptor of .NET 10 lists none of these.
const HEADER_DEBUG_INFO: u64 = 0;
const HAS_PATCHPOINTS: u32 = 1;
const HAS_INLINE_RECORD: u32 = 2;
const PATCHPOINTS_LOCAL_COUNT: u64 = 16;
const PATCHPOINTS_LOCALS: u64 = 40;

/// The last start of a method at or before `offset` that one word of the map gives.
fn start_in_word(word: u32, index: u64, offset: u64) -> Option<u64> {
    let word = u64::from(word);
    // A word that a method covers whole holds the method's start, marked by a nibble above 8.
    if let Some(units) = (word & 15).checked_sub(9) {
        return Some((word & !15) + units * CODE_ALIGNMENT);
    }
    let start = |bucket: u64| {
        let units = (word >> (28 - 4 * bucket) & 15).checked_sub(1)?;
        Some((index * BUCKETS_IN_WORD + bucket) * BUCKET + units * CODE_ALIGNMENT)
    };
    (0..BUCKETS_IN_WORD).rev().filter_map(start).find(|&start| start <= offset)
}

impl Vm<'_> {
    pub(super) fn locate_jitted(
        self,
        base: Address,
        heap: Address,
        address: Address,
    ) -> Option<Found<Located>> {
        let layout = self.layout;
        let (origin, map) =
            (self.pointer(heap + layout.heap_map_base)?, self.pointer(heap + layout.heap_map)?);
        let offset = address.above(origin);
        let index = offset / BUCKET / BUCKETS_IN_WORD;
        let in_word = |index| start_in_word(self.number(map + index * 4, 4)?, index, offset);
        let method_start = origin + in_word(index).or_else(|| in_word(index.checked_sub(1)?))?;
        let header = self.memory.pointer(method_start - WORD)?;
        if header.0 <= LAST_STUB_KIND {
            return Some(Found::Stub);
        }
        let count = self.number(header + layout.header_function_count, 4)?;
        let functions = Functions { table: header + layout.header_functions, count, base };
        Some(Found::Method(Located {
            functions,
            index: functions.search(self, address)?,
            method_start,
            method_desc: self.pointer(header + layout.header_method)?,
            map: MapPlace::Jitted(header),
        }))
    }

    pub(super) fn witness_jitted(
        self,
        start: Address,
        header: Address,
        witness: &mut Witness,
    ) -> Option<()> {
        witness.add(self.memory, start - WORD, WORD)?;
        witness.add(self.memory, header + self.layout.header_method, WORD)
    }

    /// Where a method's boundaries lie, and its record of inlining.
    pub(super) fn jitted_map(self, header: Address) -> Option<(Address, InlineRecord)> {
        let start = self.pointer(header + HEADER_DEBUG_INFO)?;
        let (flags, mut at) = (self.number(start, 1)?, start + 1);
        if flags & HAS_PATCHPOINTS != 0 {
            at = at
                + PATCHPOINTS_LOCALS
                + 4 * u64::from(self.number(at + PATCHPOINTS_LOCAL_COUNT, 4)?);
        }
        if flags & HAS_INLINE_RECORD == 0 {
            return Some((at, InlineRecord::default()));
        }
        let size = u64::from(self.number(at, 4)?);
        let record =
            native_map::inline_record(&self.memory.bytes(at + 4, size.min(Body::LONGEST))?);
        Some((at + 4 + size, record.unwrap_or_default()))
    }
}
