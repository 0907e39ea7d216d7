//! One of the runtime's ranges of code.

use std::ops::Range;

use stackbraid_snapshot::Address;

#[derive(Debug, Clone, Copy)]
pub enum Contents {
    /// What the JIT wrote, with its `HeapList`.
    Jitted(Address),
    /// A ReadyToRun image, with its `Module`.
    Precompiled(Address),
    Stubs,
}

/// A `RangeSection`.
#[derive(Debug, Clone)]
pub struct Section {
    pub range: Range<Address>,
    pub contents: Contents,
    /// Its code can be freed.
    pub is_collectible: bool,
}
