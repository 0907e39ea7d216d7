//! Ruby's objects, read from a process, a core file or a copy of either.

mod classes;
mod encoding;
mod error;
mod heap;
mod ivars;
mod slot;
mod symbols;
mod table;
mod value;

pub use classes::ClassName;
pub use encoding::Encoding;
pub use error::ValueError;
pub use heap::Heap;
pub use ivars::LARGEST_SHAPE;
pub use slot::{Objects, SLOT_SIZE, Slot, imemo, types};
pub use symbols::Symbols;
pub use table::{Entry, ID_SCOPE_BITS, MAX_SEARCHED};
pub use value::{LONGEST_TEXT, RHash, RString, Value, Words};
