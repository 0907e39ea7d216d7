//! CRuby 3.1 and later, read from outside: finding the VM, its threads and its control frames, and
//! braiding those with the machine's frames.

#![forbid(unsafe_code)]

mod accessors;
mod arch;
mod checks;
mod choice;
mod dwarf;
mod gc;
mod heap;
mod layout;
mod links;
mod locals;
mod names;
mod object;
mod plan;
mod requests;
mod runtime;
mod stack;
mod table;
mod threads;
mod vm;

pub use runtime::Ruby;
pub use table::differences_from_table;
