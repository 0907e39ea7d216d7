//! Who holds the memory of a process, from a copy of it. Nothing here knows a runtime, or does I/O.
//!
//! ```text
//! ObjectSpace ─▶ graph ─▶ dominators ─▶ tree ─▶ paths ─▶ HeapProfile ◀─ malloc
//! ```

#![forbid(unsafe_code)]

mod census;
mod dominators;
mod graph;
mod malloc;
mod paths;
#[cfg(test)]
mod tests;
mod tree;

pub use census::{BYTES_FOR_EACH_REFERENCE, BYTES_FOR_EACH_SLOT, Census};
pub use graph::TooManyReferences;
pub use malloc::Allocator;
