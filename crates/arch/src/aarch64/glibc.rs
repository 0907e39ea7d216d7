//! glibc's `setjmp`.

use crate::Address;

/// `setjmp` mangles the program counter and the stack pointer, and perhaps this too.
pub const MANGLES_FRAME_POINTER: bool = false;

/// Undoes what glibc's `setjmp` does to a pointer.
pub fn demangle_pointer(mangled: u64, guard: u64) -> Address {
    Address(mangled ^ guard)
}
