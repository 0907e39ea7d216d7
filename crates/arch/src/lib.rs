//! All that depends on the CPU, behind one interface.
//!
//! Targets run on the CPU that we are built for. Each CPU has a folder that defines the names
//! exported below, and no code outside it names that folder.

#![forbid(unsafe_code)]

mod address;
mod memory;
mod outline;

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;

pub use address::{Address, PAGE_SIZE, WORD};
pub use cpu::decode::{LONGEST_CALL_SEQUENCE, call_ending, outline, stub_slot};
pub use cpu::interpreter::replay::Store;
pub use cpu::interpreter::{Fault, Interpreter, Load, Stop};
pub use cpu::registers::{Register, Registers};
pub use cpu::{abi, glibc, kernel};
pub use memory::{Fields, Memory};
pub use outline::{Call, Jump, Outline, Target};
