//! glibc's thread control block (`tcbhead_t`) and `setjmp`.

use crate::Address;

/// Where the thread control block holds the secret that `setjmp` mangles pointers with.
pub const TCB_POINTER_GUARD: u64 = 0x30;

/// `setjmp` mangles the program counter and the stack pointer, and perhaps this too.
pub const MANGLES_FRAME_POINTER: bool = true;

/// Undoes what glibc's `setjmp` does to a pointer.
pub fn demangle_pointer(mangled: u64, guard: u64) -> Address {
    Address(mangled.rotate_right(17) ^ guard)
}
