//! Finding a method in a ReadyToRun image.

use stackbraid_snapshot::{Address, Fields, WORD};

use super::body::{Functions, Located};
use super::{Found, Vm};
use crate::format::pe::Span;
use crate::model::{MapPlace, ReadyToRun};

const MAX_FUNCLETS: usize = 1000;
const MAX_PROBES: usize = 100;
const SLOTS_IN_BUCKET: u64 = 4;
const HAS_COLLISION: u64 = 1 << 63;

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
            .and_then(|at| Span::at(&self.memory.up_to(at, 8), 0));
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
            let map = MapPlace::Precompiled(ReadyToRun { module, header, base }, first);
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
}
