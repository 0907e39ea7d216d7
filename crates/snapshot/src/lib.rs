//! The vocabulary that capture and analysis share. Nothing here does I/O.

#![forbid(unsafe_code)]

mod address;
mod frozen;
mod memory;
pub mod plan;
pub mod x86_64;

pub use address::{Address, PAGE_SIZE, WORD};
pub use frozen::Frozen;
pub use memory::{Fields, Memory};
pub use plan::CapturePlan;
pub use x86_64::Registers;

/// A process id, as we see it.
pub type Pid = u32;
/// A kernel thread id, as we see it.
pub type Tid = u32;

/// One thread at one instant: everything that decides the shape of its stack.
#[derive(Debug, Default, Clone)]
pub struct Snapshot {
    /// The user-mode registers, as far as they are known.
    pub registers: Registers,
    /// The memory that was copied at that instant.
    pub memory: Frozen,
    /// Where the plan found the runtime's context of this thread, if it has one.
    pub context: Option<Address>,
}
