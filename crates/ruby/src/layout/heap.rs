//! What a walk of the whole heap needs, beyond the contents of values.

use super::values::user_flag;

/// Where a class keeps its table of constants.
#[derive(Debug, Clone, Copy)]
pub enum Constants {
    Inline(u64),
    /// At the second offset in the `rb_classext_t` that the first points at.
    InExtension(u64, u64),
}

/// What differs between series.
#[derive(Debug, Clone, Copy)]
pub struct HeapLayout {
    /// `HEAP_PAGE_ALIGN`
    pub page_size: u64,
    /// `start` in `struct heap_page`.
    pub page_start: u64,
    /// A String or an Array borrows its contents from another.
    pub shared_flag: u64,
    /// An Array lends its contents.
    pub shared_root_flag: u64,
    /// With any of these flags, something that is no `T_OBJECT` has instance variables.
    pub generic_ivars_flags: u64,
    /// The kind of internal object that holds those.
    pub fields_imemo: Option<u64>,
    pub constants: Constants,
    /// The table behind `Thread#[]`, and the Hash behind `Fiber[]`.
    pub ec_local_storage: u64,
    pub ec_storage: Option<u64>,
}

pub const RUBY_3_1: HeapLayout = HeapLayout {
    page_size: 16 << 10,
    page_start: 32,
    shared_flag: user_flag(2),
    shared_root_flag: user_flag(5),
    generic_ivars_flags: 1 << 10,
    fields_imemo: None,
    constants: Constants::InExtension(24, 24),
    ec_local_storage: 56,
    ec_storage: None,
};

pub const RUBY_3_2: HeapLayout = HeapLayout {
    page_size: 64 << 10,
    shared_root_flag: user_flag(12),
    constants: Constants::Inline(40),
    ec_storage: Some(80),
    ..RUBY_3_1
};

pub const RUBY_3_4: HeapLayout =
    HeapLayout { page_start: 40, shared_flag: user_flag(0), ..RUBY_3_2 };

pub const RUBY_4_0: HeapLayout = HeapLayout {
    // A shape's index, and the mark of one that is too complex.
    generic_ivars_flags: (((1 << 19) - 1) | 1 << 27) << 32,
    fields_imemo: Some(13),
    constants: Constants::Inline(56),
    ec_local_storage: 72,
    ec_storage: Some(96),
    ..RUBY_3_4
};
