//! Native frames: a process's code, walking its stacks, and putting back what tail calls hid. The
//! stack itself is never read from the process, only from a snapshot.

#![forbid(unsafe_code)]

mod binaries;
mod binary;
mod cfi;
mod code;
mod epilogue;
mod frames;
mod location;
mod object;
mod stack;
mod tail_calls;
mod walk;

pub use binaries::Binaries;
pub use binary::Binary;
pub use code::Code;
pub use frames::TailCalls;
pub use location::{Callee, Location};
pub use object::{Object, Signature};
pub use stack::{native_stack, push_hidden_callers};
pub use walk::{Anchor, Cursor, GeneratedCode, MachineFrame, Place, UnwindError, Walker};
