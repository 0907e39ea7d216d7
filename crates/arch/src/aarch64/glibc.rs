//! glibc's thread control block (`tcbhead_t`) and `setjmp`.

use crate::Address;

/// The size of an entry in the DTV, a thread's table of TLS blocks.
pub const DTV_ENTRY_SIZE: u64 = 16;
/// Where the thread control block points at the DTV.
pub const TCB_DTV: u64 = 0;

/// `setjmp` mangles the program counter and the stack pointer, and perhaps this too.
pub const MANGLES_FRAME_POINTER: bool = false;

/// Undoes what glibc's `setjmp` does to a pointer.
pub fn demangle_pointer(mangled: u64, guard: u64) -> Address {
    Address(mangled ^ guard)
}
