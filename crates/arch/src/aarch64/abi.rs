//! What Arm's procedure call standard and ELF ABI fix for this CPU.

use object::elf;

use crate::Address;

/// The CPU's name in messages.
pub const NAME: &str = "aarch64";
/// An ELF header's `e_machine`.
pub const ELF_MACHINE: u16 = elf::EM_AARCH64.0;
/// The relocations that fill a slot of the GOT with the address of a function or a variable.
pub const GOT_RELOCATIONS: [elf::RelocationType; 3] =
    [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_IRELATIVE];
/// The largest page that a kernel may have, and so a file's segments may be mapped by.
pub const LARGEST_PAGE_SIZE: u64 = 64 << 10;
/// Thread-local variables lie above the thread pointer, and the C library's own record below it.
pub const TLS_IS_ABOVE_THREAD_POINTER: bool = true;
/// Bytes below the stack pointer that a function may still use.
pub const RED_ZONE: u64 = 0;
/// How far a call moves the stack pointer. It leaves its return address in a register.
pub const CALL_PUSHES: i64 = 0;
/// A function saves the frame pointer within this many words below its return address.
pub const CALLEE_SAVED_COUNT: u64 = 1;

/// The address in a saved return address. Pointer authentication signs it in the bits that no
/// address has. How many those are depends on the kernel, so `highest` is an address that is at
/// least as long.
#[inline]
pub fn strip_signature(word: Address, highest: Address) -> Address {
    Address(word.0 & u64::MAX >> (highest.0 | 1 << 35).leading_zeros())
}
