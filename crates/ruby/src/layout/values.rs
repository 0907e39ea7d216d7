//! Where Strings, Arrays, Hashes, Structs and instance variables keep their contents.

use super::heap::ClassTable;

/// `FL_USER0`, `FL_USER1` and so on: the flags whose meaning depends on an object's type.
pub const fn user_flag(number: u32) -> u64 {
    1 << (12 + number)
}

/// Where an object keeps its class.
pub const CLASS: u64 = 8;
/// Where its contents begin, after `struct RBasic`.
pub const CONTENTS: u64 = 16;

pub mod string {
    /// `FL_USER1`
    pub const NOT_EMBEDDED: u64 = 1 << 13;
    pub const LENGTH: u64 = 16;
    pub const POINTER: u64 = 24;
}

pub mod array {
    /// `FL_USER1`
    pub const EMBEDDED: u64 = 1 << 13;
    pub const LENGTH: u64 = 16;
    pub const POINTER: u64 = 32;
}

pub mod hash {
    /// `FL_USER3`
    pub const HAS_ST_TABLE: u64 = 1 << 15;
    /// The size of a pair in an `ar_table`: a key and a value.
    pub const PAIR_SIZE: u64 = 16;
}

pub mod st {
    /// In an entry.
    pub const VALUE: u64 = 16;
    /// A hash, a key and a value.
    pub const ENTRY_SIZE: u64 = 24;
    pub const DELETED_HASH: u64 = u64::MAX;
}

/// `struct st_table`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StLayout {
    pub size: u64,
    pub count: u64,
    /// Its low 32 bits are read.
    pub entries_start: u64,
    pub entries_bound: u64,
    pub entries: u64,
    /// Without this pointer, the bins follow the entries.
    pub bins: Option<u64>,
}

/// Where a Hash keeps its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HashTable {
    /// Behind the pointer at this offset.
    Behind(u64),
    /// In its slot: an `st_table` at one offset, or an `ar_table`'s pairs at the other.
    Embedded { st: u64, pairs: u64 },
}

/// How an object says that its variables are in a hash table, as it has too many shapes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TooComplex {
    /// By this type of shape, and the table is an `rb_id_table`.
    TypeWithIdTable(u8),
    /// By this type of shape, and the table is an `st_table`.
    Type(u8),
    /// By this bit of its shape's id, and the table is an `st_table`.
    IdBit(u32),
}

/// `struct rb_shape`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ShapeLayout {
    pub size: u64,
    /// The bits of an id that are an index in the list of shapes.
    pub index_mask: u32,
    pub parent: u64,
    /// `next_iv_index`, and the bits of it that are read.
    pub count: u64,
    pub count_mask: u16,
    pub kind: u64,
    pub too_complex: TooComplex,
}

/// A shape's `edge_name`.
pub const SHAPE_NAME: u64 = 8;

/// Which flag tells whether an object's variables are in its slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Embedding {
    WhenSet(u64),
    WhenClear(u64),
    /// With this flag, they are in an internal object that the slot points at. That embeds them,
    /// or their table.
    UnlessExtended(u64),
}

/// Where a class or module keeps its own variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassIvars {
    /// In an `st_table` of the `rb_classext_t` that this offset points at.
    InExtension(u64),
    /// Behind the pointer at this offset, by the class's shape.
    Behind(u64),
    /// In the internal object that this offset points at.
    FieldsObject(u64),
}

/// What differs between series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ValueLayout {
    pub undef: u64,
    /// The widths of the lengths that embedded contents have in their object's flags.
    pub struct_length_bits: u32,
    pub bignum_length_bits: u32,
    /// Where a Struct has its members, or their number and then their address.
    pub struct_contents: u64,
    pub st: StLayout,
    pub hash_table: HashTable,
    pub superclass: u64,
    /// Without shapes, each class has a table of the indexes of its instances' variables.
    pub shapes: Option<ShapeLayout>,
    pub ivars_embedding: Embedding,
    pub class_ivars: ClassIvars,
    pub constants: ClassTable,
}
