//! Where Strings, Arrays, Hashes, Structs and instance variables keep their contents.

/// `FL_USER0`, `FL_USER1` and so on: the flags whose meaning depends on an object's type.
pub const fn user_flag(number: u32) -> u64 {
    1 << (12 + number)
}

/// Where an object keeps its class.
pub const CLASS: u64 = 8;
/// Where its contents begin, after `struct RBasic`.
pub const CONTENTS: u64 = 16;

pub mod string {
    pub const NOT_EMBEDDED: u64 = super::user_flag(1);
    pub const LENGTH: u64 = 16;
    pub const POINTER: u64 = 24;
}

pub mod array {
    pub const EMBEDDED: u64 = super::user_flag(1);
    pub const LENGTH: u64 = 16;
    pub const POINTER: u64 = 32;
}

pub mod hash {
    pub const HAS_ST_TABLE: u64 = super::user_flag(3);
    /// The size of a pair in an `ar_table`: a key and a value.
    pub const PAIR_SIZE: u64 = 16;
}

pub mod st {
    pub const COUNT: u64 = 16;
    pub const ENTRIES_START: u64 = 32;
    pub const ENTRIES_BOUND: u64 = 40;
    pub const ENTRIES: u64 = 48;
    pub const LENGTH: u64 = 56;
    /// In an entry.
    pub const VALUE: u64 = 16;
    /// A hash, a key and a value.
    pub const ENTRY_SIZE: u64 = 24;
    pub const DELETED_HASH: u64 = u64::MAX;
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
#[derive(Debug, Clone, Copy)]
pub struct ShapeLayout {
    pub size: u64,
    /// The bits of an id that are an index in the list of shapes.
    pub index_mask: u32,
    pub parent: u64,
    /// `next_iv_index`, of which the low 16 bits are read.
    pub count: u64,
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
#[derive(Debug, Clone, Copy)]
pub struct ValueLayout {
    pub undef: u64,
    /// The widths of the lengths that embedded contents have in their object's flags.
    pub struct_length_bits: u32,
    pub bignum_length_bits: u32,
    pub hash_table: HashTable,
    pub superclass: u64,
    /// Without shapes, each class has a table of the indexes of its instances' variables.
    pub shapes: Option<ShapeLayout>,
    pub ivars_embedding: Embedding,
    pub class_ivars: ClassIvars,
}

const SHAPES_3_2: ShapeLayout = ShapeLayout {
    size: 32,
    index_mask: u32::MAX,
    parent: 28,
    count: 16,
    kind: 24,
    too_complex: TooComplex::TypeWithIdTable(6),
};

pub const RUBY_3_1: ValueLayout = ValueLayout {
    undef: 0x34,
    struct_length_bits: 2,
    bignum_length_bits: 3,
    hash_table: HashTable::Behind(16),
    superclass: 16,
    shapes: None,
    ivars_embedding: Embedding::WhenSet(user_flag(1)),
    class_ivars: ClassIvars::InExtension(24),
};

pub const RUBY_3_2: ValueLayout = ValueLayout {
    undef: 0x24,
    shapes: Some(SHAPES_3_2),
    class_ivars: ClassIvars::Behind(32),
    ..RUBY_3_1
};

pub const RUBY_3_2_3: ValueLayout = ValueLayout {
    shapes: Some(ShapeLayout { too_complex: TooComplex::Type(6), ..SHAPES_3_2 }),
    ..RUBY_3_2
};

pub const RUBY_3_3: ValueLayout = ValueLayout {
    struct_length_bits: 7,
    hash_table: HashTable::Embedded { st: 24, pairs: 32 },
    shapes: Some(ShapeLayout { size: 40, too_complex: TooComplex::Type(4), ..SHAPES_3_2 }),
    ..RUBY_3_2
};

pub const RUBY_4_0: ValueLayout = ValueLayout {
    bignum_length_bits: 9,
    superclass: 32,
    shapes: Some(ShapeLayout {
        size: 40,
        index_mask: (1 << 19) - 1,
        parent: 24,
        count: 28,
        kind: 32,
        too_complex: TooComplex::IdBit(1 << 27),
    }),
    ivars_embedding: Embedding::WhenClear(user_flag(4)),
    class_ivars: ClassIvars::FieldsObject(40),
    ..RUBY_3_3
};
