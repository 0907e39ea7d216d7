//! Copying the objects that a stack points at, by following pointers as a runtime's rules direct.
//!
//! ```text
//! frame ─ link ─▶ copy ─ its rule's links ─▶ copies ─ their rules' links ─▶ …
//! ```
//!
//! An object may be freed or moved long before its sample is read, so its name must come with the
//! sample. That is dear, so an object is sent once, and again only when a garbage collection may
//! have given its address to another.

use std::rc::Rc;

use bytemuck::{Pod, Zeroable};

use crate::{Address, WORD};

/// The most rules in a plan.
pub const MAX_RULES: u64 = 32;
/// A rule has fewer links than this.
pub const MAX_LINKS: u64 = 8;
/// The most marks in a plan.
pub const MAX_MARKS: usize = 6;
/// The most pointers that the frames of one sample give, counted from the leaf.
pub const MAX_ROOTS: u64 = 4096;
/// The longest single copy.
pub const MAX_COPY: u64 = 16 << 10;
/// Once a sample's copies take this much, the links of further objects are not followed.
pub const DEEP_BYTES: u64 = 128 << 10;
/// Nothing more is copied after this much.
pub const MAX_BYTES: u64 = 160 << 10;
/// What each copy takes beside its bytes.
pub const COPY_OVERHEAD: u64 = 24;
/// No pointer is lower.
pub const LOWEST_POINTER: u64 = 0x1_0000;
/// The entries in the table of objects that have been sent. A collision only sends one again.
pub const SENT_ENTRIES: u64 = 1 << 17;
/// An odd number that spreads a counter over a word.
pub const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A rule's place among the rules.
pub type RuleId = u64;
/// The rule without links, which every plan begins with.
pub const NO_LINKS: RuleId = 0;

/// Passes if the bits of a word, as a number, lie between `low` and `low + span`.
#[repr(C)]
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Test {
    /// The word's offset.
    pub at: u64,
    /// The bits that count.
    pub mask: u64,
    /// The lowest number that passes.
    pub low: u64,
    /// How many more pass.
    pub span: u64,
}

impl Test {
    /// For exactly these bits.
    pub fn equal(at: u64, mask: u64, value: u64) -> Self {
        Self { at, mask, low: value, span: 0 }
    }

    /// Whether that word passes.
    pub fn passes(&self, word: u64) -> bool {
        (word & self.mask).wrapping_sub(self.low) <= self.span
    }
}

/// Which pointer in a copy to follow, and how much to copy there. The eBPF program reads it too, so
/// every field is a word. Offsets count from the start of an item; mostly the copy is the only one.
#[repr(C)]
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Link {
    /// The most items. It is 0 only in the link that ends a rule.
    pub items: u64,
    /// The size of an item.
    pub stride: u64,
    /// What an item must pass.
    pub test: Test,
    /// 1 to stop at the first item that passes.
    pub is_unique: u64,
    /// The pointer's offset.
    pub pointer_at: u64,
    /// 1 if the item's own address stands in for the pointer.
    pub is_inside: u64,
    /// A word with any of these bits is no pointer.
    pub tag_bits: u64,
    /// Added to the pointer, wrapping.
    pub offset: u64,
    /// The bytes to copy, beside those that are counted.
    pub length: u64,
    /// The offset of a count of things to copy.
    pub count_at: u64,
    /// The count's bits.
    pub count_mask: u64,
    /// The bits that each of those things takes.
    pub bits_each: u64,
    /// No more bytes are copied than this.
    pub limit: u64,
    /// The rule for the new copy.
    pub rule: RuleId,
    /// 1 if it leads to an object that is sent only once.
    pub is_once: u64,
    /// A sample is read at once if this adds up to 1 over the links that were followed.
    pub urgency: i64,
}

impl Link {
    /// To `length` bytes at the word-aligned pointer at this offset.
    pub fn to(pointer_at: u64, length: u64, rule: RuleId) -> Self {
        let (items, stride, tag_bits, limit) = (1, WORD, WORD - 1, length);
        Self { items, stride, pointer_at, tag_bits, length, limit, rule, ..Self::default() }
    }

    /// To `length` bytes at this offset from the item itself.
    pub fn inside(offset: u64, length: u64, rule: RuleId) -> Self {
        Self { is_inside: 1, offset, ..Self::to(0, length, rule) }
    }

    /// Only from an item that passes.
    pub fn when(self, test: Test) -> Self {
        Self { test, ..self }
    }

    /// From each of the first `items` items of this size.
    pub fn each(self, items: u64, stride: u64) -> Self {
        Self { items, stride, ..self }
    }

    /// Also copies as many things as the 32 bits at `count_at` say, up to `limit` bytes in all.
    pub fn counted(self, count_at: u64, bits_each: u64, limit: u64) -> Self {
        Self { count_at, count_mask: u32::MAX.into(), bits_each, limit, ..self }
    }

    /// To an object that is sent only once.
    pub fn once(self) -> Self {
        Self { is_once: 1, ..self }
    }
}

/// Picks out the rootmost frame that passes a test. Its copy is given a rule of its own.
#[repr(C)]
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
pub struct Mark {
    /// The lowest value of the frame's first word.
    pub low: u64,
    /// How many values pass; 0 for no mark.
    pub count: u64,
    /// The rule for the frame.
    pub rule: RuleId,
}

/// How long an object that was sent is sure to keep its address. Each address here lies in one of
/// the plan's reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lifetimes {
    /// A count that changes before any object in use is freed or moved.
    pub young_count: Address,
    /// The same for old objects.
    pub old_count: Address,
    /// The first word of an old object has all of these bits.
    pub old_flags: u64,
    /// While this word has any of `busy_bits`, an object lasts only until `phase_bits` change.
    pub state: Address,
    /// See `state`.
    pub busy_bits: u64,
    /// See `state`.
    pub phase_bits: u64,
}

/// What to copy of the objects that an interpreter's frames point at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Links {
    /// The links of each rule.
    pub rules: Rc<[Vec<Link>]>,
    /// How much is first copied of a frame's code, and of each environment's method.
    pub object_length: u64,
    /// The rule for those objects, which are sent only once.
    pub object_rule: RuleId,
    /// The frames that have rules of their own.
    pub marks: [Mark; MAX_MARKS],
    /// Without this, each sample sends all its objects.
    pub lifetimes: Option<Lifetimes>,
    /// When this changes, all objects are sent again. No two programs have the same.
    pub edition: u64,
}
