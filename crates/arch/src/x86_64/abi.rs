//! What the System V ABI fixes for this CPU: its stack frames and its ELF files.

use object::elf;

use crate::Address;

/// The CPU's name in messages.
pub const NAME: &str = "x86-64";
/// An ELF header's `e_machine`.
pub const ELF_MACHINE: u16 = elf::EM_X86_64.0;
/// The relocations that fill a slot of the GOT with the address of a function or a variable.
pub const GOT_RELOCATIONS: [elf::RelocationType; 3] =
    [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT, elf::R_X86_64_IRELATIVE];
/// The largest page that a kernel may have, and so a file's segments may be mapped by.
pub const LARGEST_PAGE_SIZE: u64 = 4 << 10;
/// Thread-local variables lie above the thread pointer, and the C library's own record below it.
pub const TLS_IS_ABOVE_THREAD_POINTER: bool = false;
/// Bytes below the stack pointer that a function may still use.
pub const RED_ZONE: u64 = 128;
/// How far a call moves the stack pointer, to push its return address.
pub const CALL_PUSHES: i64 = 8;
/// A function saves the frame pointer among this many first pushes.
pub const CALLEE_SAVED_COUNT: u64 = 6;

/// The address in a saved return address. This CPU signs none.
#[inline]
pub fn strip_signature(word: Address, _highest: Address) -> Address {
    word
}
