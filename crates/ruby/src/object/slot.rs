//! Reading Ruby objects from live memory. Anything may have been freed, so every read can fail.

use std::ops::Deref;

use stackbraid_snapshot::{Address, Fields, Memory, WORD};
use stackbraid_unwind::Object;

use crate::layout::Layout;

/// The smallest slot, which every object fills at least.
const SLOT_SIZE: usize = 40;
const LONGEST_STRING: u64 = 4096;
/// Set in a string that is not embedded, and in an array that is.
const EMBEDDING_FLAG: u64 = 1 << 13;

/// The low bits of an object's flags (`enum ruby_value_type`).
pub mod types {
    pub const CLASS: u64 = 0x02;
    pub const MODULE: u64 = 0x03;
    pub const STRING: u64 = 0x05;
    pub const ARRAY: u64 = 0x07;
    pub const IMEMO: u64 = 0x1a;
    pub const ICLASS: u64 = 0x1c;
}

/// The kinds of internal object (`enum imemo_type`).
pub mod imemo {
    pub const SVAR: u64 = 2;
    pub const MENT: u64 = 6;
    pub const ISEQ: u64 = 7;
}

/// The first bytes of an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot([u8; SLOT_SIZE]);

impl Deref for Slot {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Slot {
    pub fn flags(&self) -> u64 {
        self.word_at(0).unwrap_or(0)
    }

    pub fn ruby_type(&self) -> u64 {
        self.flags() & 0x1f
    }

    pub fn imemo_type(&self) -> Option<u64> {
        (self.ruby_type() == types::IMEMO).then(|| self.flags() >> 12 & 0xf)
    }

    /// Whether all is equal but the flags that the collector changes.
    pub fn has_contents_of(&self, other: &Self) -> bool {
        self.imemo_type() == other.imemo_type() && self[WORD as usize..] == other[WORD as usize..]
    }
}

/// A Ruby's heap.
#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'static Layout,
}

impl Objects<'_> {
    /// `None` for `nil` and other immediates too.
    pub fn slot(self, value: Address) -> Option<Slot> {
        let mut bytes = [0; SLOT_SIZE];
        if !value.0.is_multiple_of(WORD) || value.0 <= 0xff {
            return None;
        }
        self.memory.read(value, &mut bytes).map(|()| Slot(bytes))
    }

    fn slot_of_type(self, value: Address, ruby_type: u64) -> Option<Slot> {
        self.slot(value).filter(|slot| slot.ruby_type() == ruby_type)
    }

    /// A String's text, cut with a mark if it is absurdly long.
    pub fn string(self, value: Address) -> Option<String> {
        let slot = self.slot_of_type(value, types::STRING)?;
        let (at, length) = if slot.flags() & EMBEDDING_FLAG != 0 {
            (slot.pointer_at(24)?, slot.word_at(16)?)
        } else if self.layout.has_size_pools {
            (value + 24, slot.word_at(16)?)
        } else {
            (value + 16, slot.flags() >> 14 & 0x1f)
        };
        let mark = if length > LONGEST_STRING { "…" } else { "" };
        let (start, length) = (at.above(value) as usize, length.min(LONGEST_STRING));
        let in_slot = slot.get(start..).and_then(|rest| rest.get(..length as usize));
        let bytes = in_slot.map(<[u8]>::to_vec).or_else(|| self.memory.bytes(at, length))?;
        Some(String::from_utf8_lossy(&bytes).into_owned() + mark)
    }

    /// The library's variables, as ranges of words with their addresses.
    pub fn variables(self, library: &Object) -> Vec<(Address, Vec<u8>)> {
        const LARGEST: u64 = 16 << 20;
        let ranges =
            library.binary.data_ranges().map(|range| range.start.next_multiple_of(WORD)..range.end);
        let read = |range: std::ops::Range<u64>| {
            let start = library.base + range.start;
            Some((
                start,
                self.memory.bytes(start, range.end.checked_sub(range.start)?.min(LARGEST))?,
            ))
        };
        ranges.filter_map(read).collect()
    }

    /// An Array's element.
    pub fn element(self, array: Address, index: u64) -> Option<Address> {
        let slot = self.slot_of_type(array, types::ARRAY)?;
        let (at, length) = if slot.flags() & EMBEDDING_FLAG == 0 {
            (slot.pointer_at(32)?, slot.word_at(16)?)
        } else {
            (array + 16, slot.flags() >> 15 & if self.layout.has_size_pools { 0x7f } else { 3 })
        };
        (index < length).then(|| self.memory.pointer(at + index.wrapping_mul(WORD)))?
    }
}
