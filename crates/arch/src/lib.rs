//! All that depends on the CPU, behind one interface.
//!
//! Targets run on the CPU that we are built for. Each CPU has a folder that defines the names
//! exported below, and no code outside it names that folder.

#![forbid(unsafe_code)]

mod address;
mod bits;
mod effect;
mod fault;
mod interpreter;
mod libc;
mod memory;
mod outline;
mod overlay;
mod registers;
mod replay;

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;

/// Its decoder and its interpreter are tested on any CPU, against an emulator.
#[cfg(all(test, not(target_arch = "aarch64")))]
#[allow(dead_code, unused_imports)]
mod aarch64 {
    mod decode;
    mod effects;
    mod interpreter;
    mod tests;
}

pub use address::{Address, PAGE_SIZE, WORD};
pub use cpu::decode::{
    LONGEST_CALL_SEQUENCE, LONGEST_STUB, call_ending, outline, plt_layout, stub_slot,
};
pub use cpu::effects::effects;
pub use cpu::registers::Register;
pub use cpu::{abi, glibc, kernel};
pub use effect::Effect;
pub use fault::Fault;
pub use interpreter::{Interpreter, Stop};
pub use libc::Libc;
pub use memory::{Fields, Memory};
pub use outline::{Call, Jump, Outline, PltLayout, Target};
pub use overlay::Load;
pub use registers::Registers;
pub use replay::Store;
