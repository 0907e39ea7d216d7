//! What a walk of the whole heap needs, beyond the contents of values.

/// Where a class points at its table of constants, or of methods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassTable {
    Inline(u64),
    /// At the second offset in the `rb_classext_t` that the first points at.
    InExtension(u64, u64),
}

/// What differs between series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HeapLayout {
    /// `HEAP_PAGE_ALIGN`
    pub page_size: u64,
    /// These are in `struct heap_page`. `total_slots` follows `slot_size`.
    pub page_start: u64,
    pub page_slot_size: u64,
    pub page_body: Option<u64>,
    /// A String or an Array borrows its contents from another.
    pub shared_flag: u64,
    /// An Array lends its contents.
    pub shared_root_flag: u64,
    /// With any of these flags, something that is no `T_OBJECT` has instance variables.
    pub generic_ivars_flags: u64,
    /// The kind of internal object that holds those.
    pub fields_imemo: Option<u64>,
    /// The table behind `Thread#[]`, and the Hash behind `Fiber[]`.
    pub ec_local_storage: u64,
    pub ec_storage: Option<u64>,
}
