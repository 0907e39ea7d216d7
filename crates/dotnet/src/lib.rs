//! .NET's stacks and its collector (`gc`), read from memory alone.
//!
//! `format` parses bytes, `vm` finds them in a process and keeps them as a `model`, and `hidden` works out the callers that the
//! JIT inlined or made tail calls of. `stack` puts it all in one order with the native frames.

#![forbid(unsafe_code)]
#![expect(
    clippy::mutable_key_type,
    reason = "a method is hashed by its address, not by its caches"
)]

// On any other CPU, a runtime is refused as it is detected.
#[path = "arch/x86_64/mod.rs"]
mod arch;
mod format;
pub mod fuzzing;
mod gc;
mod hidden;
mod model;
mod runtime;
mod stack;
mod vm;

pub use runtime::Dotnet;
