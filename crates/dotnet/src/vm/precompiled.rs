//! Finding a method in a ReadyToRun image.

use stackbraid_snapshot::{Address, Fields, WORD};

use super::body::{Functions, Located, MapPlace};
use super::{Found, Vm};
use crate::format::Reader;
use crate::format::pe::Span;

const MAX_FUNCLETS: usize = 1000;
const MAX_PROBES: usize = 100;
const SLOTS_IN_BUCKET: u64 = 4;
const HAS_COLLISION: u64 = 1 << 63;

const HEADER_SECTION_COUNT: u64 = 12;
const HEADER_SECTIONS: u64 = 16;
const SECTION_SIZE: usize = 12;
const MAX_SECTIONS: u32 = 100;
const DEBUG_INFO_SECTION: u32 = 105;
const ENTRIES_IN_BLOCK: u32 = 16;

impl Vm<'_> {
    pub(super) fn locate_precompiled(
        self,
        base: Address,
        module: Address,
        address: Address,
    ) -> Option<Found<Located>> {
        let layout = self.layout;
        let image =
            self.pointer(self.pointer(module + layout.module_image)? + layout.image_composite)?;
        let thunks = self
            .pointer(image + layout.image_thunks)
            .and_then(|at| Span::at(&self.up_to(at, 8), 0));
        let functions = Functions {
            table: self.pointer(image + layout.image_functions)?,
            count: self.number(image + layout.image_function_count, 4)?,
            base,
        };
        let index = functions.search(self, address)?;
        if thunks.is_some_and(|thunks| address.above(base + thunks.rva.into()) < thunks.size.into())
            || !functions.get(self, index)?.0.contains(&address)
        {
            return Some(Found::Stub);
        }
        let buckets = self.pointer(image + layout.image_methods + layout.hash_buckets)?;
        let header = self.pointer(image + layout.image_header)?;
        // Only a method's first function is in the map.
        (0..=index).rev().take(MAX_FUNCLETS).find_map(|first| {
            let method_start = functions.get(self, first)?.0.start;
            let method_desc = self.method_starting_at(buckets, method_start)?;
            let map = MapPlace::Precompiled { header, base, index: first };
            Some(Found::Method(Located { functions, index, method_start, method_desc, map }))
        })
    }

    /// Looks an entry point up in a `HashMap`, whose size comes in place of a first bucket.
    fn method_starting_at(self, buckets: Address, Address(key): Address) -> Option<Address> {
        let layout = self.layout;
        let size = self.number(buckets, 4)?;
        let step = 1 + ((key >> 5) as u32).wrapping_add(1).checked_rem(size.checked_sub(1)?)?;
        let mut seed = (key >> 2) as u32;
        for _ in 0..MAX_PROBES {
            let at = buckets + u64::from(seed % size + 1) * layout.bucket_size;
            let bucket = self.memory.bytes(at, layout.bucket_size)?;
            let value = |slot| bucket.word_at(layout.bucket_values + slot * WORD);
            match (0..SLOTS_IN_BUCKET)
                .find(|slot| bucket.word_at(layout.bucket_keys + slot * WORD) == Some(key))
            {
                Some(slot) => return Some(Address(value(slot)? << 1)),
                None if value(0)? & HAS_COLLISION == 0 => break,
                None => seed = seed.wrapping_add(step),
            }
        }
        None
    }

    /// Where the boundaries of the method with this first function lie.
    pub(super) fn precompiled_map(
        self,
        header: Address,
        base: Address,
        index: u32,
    ) -> Option<Address> {
        let count = self.number(header + HEADER_SECTION_COUNT, 4)?.min(MAX_SECTIONS);
        let sections = self.up_to(header + HEADER_SECTIONS, count as usize * SECTION_SIZE);
        let section = sections
            .chunks(SECTION_SIZE)
            .find(|entry| entry.u32_at(0) == Some(DEBUG_INFO_SECTION))?;
        let entry = self.sparse_array_entry(base + section.u32_at(4)?.into(), index)?;
        // Methods with equal maps share the first of them.
        match self.packed_number(entry)? {
            (0, next) => Some(next),
            (back, _) => Some(entry - back.into()),
        }
    }

    /// Looks into a `NativeArray`, in which each block of entries is a binary tree.
    fn sparse_array_entry(self, array: Address, index: u32) -> Option<Address> {
        let (header, blocks) =
            self.packed_number(array).filter(|(header, _)| index < header >> 2)?;
        let size = 1 << (header & 3).min(2);
        let block = blocks + u64::from(index / ENTRIES_IN_BLOCK) * size as u64;
        let mut at = blocks + self.number(block, size)?.into();
        for bit in (0..ENTRIES_IN_BLOCK.ilog2()).rev() {
            let (node, next) = self.packed_number(at)?;
            at = match (index >> bit & 1, node & 3) {
                (0, 1 | 3) => next,
                (1, 2 | 3) => at + u64::from(node >> 2),
                (_, 0) if node >> 2 == index % ENTRIES_IN_BLOCK => return Some(next),
                _ => return None,
            };
        }
        Some(at)
    }

    /// A number whose lowest ones count the bytes that follow, and the address after it.
    fn packed_number(self, at: Address) -> Option<(u32, Address)> {
        let bytes = self.up_to(at, 5);
        let size = bytes.first()?.trailing_ones() as usize + 1;
        let value = match size {
            1..=4 => Reader(&bytes).number(size)? >> size,
            _ => Reader::at(&bytes, 1)?.u32()?,
        };
        Some((value, at + size as u64))
    }
}
