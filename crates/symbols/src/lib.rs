//! What an ELF file says about its own addresses: sections, symbols and DWARF. It knows nothing of
//! stacks, or of where a process has loaded the file.

#![forbid(unsafe_code)]

mod debug;
mod demangle;
mod elf;
mod kernel;
mod table;

pub use debug::{DebugInfo, Member, Origin, Types};
pub use demangle::source_name;
pub use elf::{Elf, ElfError, LARGEST_READ, Section, Segment};
pub use kernel::{HiddenSymbols, KernelFunction, KernelSymbols};
pub use table::{Functions, SymbolTable};
