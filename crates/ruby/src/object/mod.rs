//! Ruby's objects, read from live memory.

mod classes;
mod heap;
mod slot;
mod symbols;

pub use heap::Heap;
pub use slot::{Objects, Slot, imemo, types};
pub use symbols::Symbols;
