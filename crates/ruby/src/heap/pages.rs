//! The collector's pages (gc.c). Its list of them is private, so each is found by its header.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackbraid_runtime::object_space::Slot as SlotId;
use stackbraid_snapshot::{Address, Fields, WORD};

use crate::object::{Objects, Slot};

const SMALLEST_SLOT: u32 = 16;
/// Of several slots' numbers, the last are taken for marks.
const MOST_SLOTS: u32 = u32::MAX - (1 << 16);

struct Page<'a> {
    /// Its first slot, and that slot's number.
    start: Address,
    first: SlotId,
    slot_size: u32,
    slot_count: u32,
    bytes: &'a [u8],
}

/// A slot, with its address and size.
#[derive(Clone, Copy)]
pub struct Placed {
    pub address: Address,
    pub size: u64,
    pub slot: Slot,
}

pub struct Pages<'a> {
    objects: Objects<'a>,
    pages: Vec<Page<'a>>,
    by_address: FxHashMap<u64, u32>,
    /// For each 64 slots, the page of the first.
    by_slot: Vec<u32>,
    /// The pages that Ruby 3.4 and later keep for any size of slot.
    pub empty_bytes: u64,
}

impl<'a> Pages<'a> {
    pub fn find(objects: Objects<'a>, resident: &[Range<Address>]) -> Self {
        let size = objects.layout.heap.page_size;
        let (pages, by_address, by_slot) = Default::default();
        let mut found = Self { objects, pages, by_address, by_slot, empty_bytes: 0 };
        for range in resident {
            for body in (range.start.0.next_multiple_of(size)..range.end.0).step_by(size as usize) {
                found.consider(Address(body));
            }
        }
        found
    }

    /// A page's first word points at its `struct heap_page`, whose slots must fill just this page.
    fn consider(&mut self, body: Address) -> Option<()> {
        let (memory, layout) = (self.objects.memory, &self.objects.layout.heap);
        let header = memory.lend(memory.pointer(body)?);
        let (start, sizes) =
            (header.pointer_at(layout.page_start)?, header.u32_at(layout.page_slot_size)?);
        let (slot_size, slot_count) = (sizes & 0xffff, sizes >> 16);
        if sizes == 0 && layout.page_body.and_then(|at| header.pointer_at(at)) == Some(body) {
            self.empty_bytes += layout.page_size;
        }
        let before = start.above(body);
        let after =
            layout.page_size.checked_sub(before)?.checked_sub((slot_size * slot_count).into())?;
        let first = self.slot_count();
        if slot_size < SMALLEST_SLOT
            || before < WORD
            || before.max(after) > 2 * u64::from(slot_size)
            || slot_size as u64 > layout.page_size / 8
            || first > MOST_SLOTS
        {
            return None;
        }
        let index = self.pages.len() as u32;
        self.by_address.insert(body.0 / layout.page_size, index);
        self.by_slot.resize((first + slot_count).div_ceil(64) as usize, index);
        self.pages.push(Page { start, first, slot_size, slot_count, bytes: memory.lend(start) });
        Some(())
    }

    pub fn slot_count(&self) -> u32 {
        self.pages.last().map_or(0, |page| page.first + page.slot_count)
    }

    pub fn bytes_in_slots(&self) -> u64 {
        self.pages.iter().map(|page| u64::from(page.slot_size * page.slot_count)).sum()
    }

    /// The slot that begins at this address.
    pub fn slot_at(&self, address: Address) -> Option<SlotId> {
        let number = address.0 >> self.objects.layout.heap.page_size.trailing_zeros();
        let page = &self.pages[*self.by_address.get(&number)? as usize];
        let offset = u32::try_from(address.above(page.start)).ok()?;
        let index = offset / page.slot_size;
        (index < page.slot_count && index * page.slot_size == offset).then(|| page.first + index)
    }

    pub fn get(&self, slot: SlotId) -> Placed {
        let mut index = self.by_slot[slot as usize / 64] as usize;
        while slot >= self.pages[index].first + self.pages[index].slot_count {
            index += 1;
        }
        let page = &self.pages[index];
        let offset = (slot - page.first) * page.slot_size;
        let address = page.start + offset.into();
        let at_hand = page.bytes.get(offset as usize..).and_then(Slot::from_bytes);
        let slot = at_hand.or_else(|| self.objects.slot(address)).unwrap_or(Slot::FREE);
        Placed { address, size: page.slot_size.into(), slot }
    }
}
