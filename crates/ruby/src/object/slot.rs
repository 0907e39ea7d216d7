//! Reading Ruby objects from live memory. Anything may have been freed, so every read can fail.

use std::ops::Deref;

use stackbraid_snapshot::{Address, Fields, Memory, PAGE_SIZE, WORD};
use stackbraid_unwind::Object;

use crate::layout::Layout;
use crate::layout::values::user_flag;

/// How much of an object is read at first. It is the smallest slot until Ruby 4.1.
pub const SLOT_SIZE: usize = 40;
const SMALLEST_SLOT: usize = 32;

/// The low bits of an object's flags (`enum ruby_value_type`).
pub mod types {
    pub const MASK: u64 = 0x1f;
    pub const NONE: u64 = 0x00;
    pub const OBJECT: u64 = 0x01;
    pub const CLASS: u64 = 0x02;
    pub const MODULE: u64 = 0x03;
    pub const FLOAT: u64 = 0x04;
    pub const STRING: u64 = 0x05;
    pub const REGEXP: u64 = 0x06;
    pub const ARRAY: u64 = 0x07;
    pub const HASH: u64 = 0x08;
    pub const STRUCT: u64 = 0x09;
    pub const BIGNUM: u64 = 0x0a;
    pub const DATA: u64 = 0x0c;
    pub const RATIONAL: u64 = 0x0f;
    pub const SYMBOL: u64 = 0x14;
    pub const IMEMO: u64 = 0x1a;
    pub const ICLASS: u64 = 0x1c;
    pub const MOVED: u64 = 0x1e;

    /// With Ruby's names for them.
    pub const CONSTANTS: [(u64, &str); 17] = [
        (MASK, "RUBY_T_MASK"),
        (OBJECT, "RUBY_T_OBJECT"),
        (CLASS, "RUBY_T_CLASS"),
        (MODULE, "RUBY_T_MODULE"),
        (FLOAT, "RUBY_T_FLOAT"),
        (STRING, "RUBY_T_STRING"),
        (REGEXP, "RUBY_T_REGEXP"),
        (ARRAY, "RUBY_T_ARRAY"),
        (HASH, "RUBY_T_HASH"),
        (STRUCT, "RUBY_T_STRUCT"),
        (BIGNUM, "RUBY_T_BIGNUM"),
        (DATA, "RUBY_T_DATA"),
        (RATIONAL, "RUBY_T_RATIONAL"),
        (SYMBOL, "RUBY_T_SYMBOL"),
        (IMEMO, "RUBY_T_IMEMO"),
        (ICLASS, "RUBY_T_ICLASS"),
        (MOVED, "RUBY_T_MOVED"),
    ];
}

/// The kinds of internal object (`enum imemo_type`).
pub mod imemo {
    pub const SHIFT: u64 = 12;
    pub const MASK: u64 = 0xf;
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
    /// One that holds no object.
    pub const FREE: Self = Self([0; _]);

    /// The slot with which these bytes begin.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().copied().map(Self)
    }

    /// The word at an offset that lies within the slot.
    pub fn word(&self, offset: u64) -> u64 {
        self.word_at(offset).unwrap_or(0)
    }

    pub fn flags(&self) -> u64 {
        self.word(0)
    }

    pub fn ruby_type(&self) -> u64 {
        self.flags() & types::MASK
    }

    /// The number in `width` flags, from `FL_USER<first>` up.
    pub fn user_bits(&self, first: u32, width: u32) -> u64 {
        (self.flags() / user_flag(first)) & ((1 << width) - 1)
    }

    pub fn imemo_type(&self) -> Option<u64> {
        (self.ruby_type() == types::IMEMO).then(|| self.flags() >> imemo::SHIFT & imemo::MASK)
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
        // The smallest slot may be the last of its page, with nothing mapped behind it.
        (self.memory.read(value, &mut bytes).is_some()
            || (value + SMALLEST_SLOT as u64).0.is_multiple_of(PAGE_SIZE)
                && self.memory.read(value, &mut bytes[..SMALLEST_SLOT]).is_some())
        .then_some(Slot(bytes))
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
}
