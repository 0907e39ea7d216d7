//! What is kept of a file's headers.

use std::ops::Range;

/// A `PT_LOAD` segment.
#[derive(Debug, Clone)]
pub struct Segment {
    /// Where it is loaded.
    pub addresses: Range<u64>,
    /// `p_offset`
    pub offset: u64,
    /// `p_filesz`
    pub file_size: u64,
    /// `PF_X`
    pub executable: bool,
    /// `PF_W`
    pub writable: bool,
}

/// A section's header.
#[derive(Debug)]
pub struct Section {
    pub(super) name: Vec<u8>,
    /// Where it is loaded.
    pub addresses: Range<u64>,
    pub(crate) offset: u64,
    pub(super) link: usize,
    pub(super) has_bytes: bool,
    pub(crate) is_compressed: bool,
}

impl Section {
    pub(crate) fn length(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }
}
