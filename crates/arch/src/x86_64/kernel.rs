//! What Linux does in its own way on this CPU.

use std::ops::Range;

use object::elf::{NT_PRSTATUS, NoteType};

use super::registers::{COUNT, Register};
use crate::{Fields, Memory};

/// For each DWARF register, its word in the kernel's `pt_regs` and `user_regs_struct`.
pub(crate) const KERNEL_ORDER: [u64; COUNT] =
    [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
/// perf's mask for the general registers and the program counter.
pub const PERF_REGISTERS: u64 = 0xff_01ff;
/// Their DWARF numbers, in the order in which perf gives them.
pub(crate) const PERF_ORDER: [u16; COUNT] =
    [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];
/// The size of the kernel's `pt_regs`, with which `user_regs_struct` begins.
pub const PT_REGS_SIZE: u64 = 21 * 8;
/// Where both hold the stack pointer.
pub const PT_REGS_SP: u64 = KERNEL_ORDER[Register::SP.0 as usize] * 8;
/// Where both hold the number of the system call that is under way, or a negative number.
const PT_REGS_SYSTEM_CALL: u64 = 15 * 8;
/// The note of a core file that has a thread's pointer, and where it is among that note's registers.
pub const THREAD_POINTER_NOTE: (NoteType, u64) = (NT_PRSTATUS, PT_REGS_SIZE);
/// The path from `task_struct` to the thread pointer.
pub const TASK_THREAD_POINTER: &[&str] = &["thread", "fsbase"];
/// How far the end of a store lies past the program counter that its watchpoint reports. The trap
/// comes after the store.
pub const STORE_END_AFTER_TRAP: u64 = 0;
/// The kernel notes a change of the thread pointer at once.
pub const TRACKS_THREAD_POINTER: bool = true;

/// The system calls that newer CPUs have only in their later forms.
#[allow(missing_docs)]
pub mod old_calls {
    pub const EPOLL_WAIT: i64 = 232;
    pub const PAUSE: i64 = 34;
    pub const POLL: i64 = 7;
    pub const SELECT: i64 = 23;
}

/// The system call that a thread with this `user_regs_struct` was stopped in.
pub fn system_call(user_regs: &[u8], _: &dyn Memory) -> Option<i64> {
    Some(user_regs.word_at(PT_REGS_SYSTEM_CALL)? as i64).filter(|&number| number >= 0)
}

/// `mov rax, __NR_rt_sigreturn; syscall`
const SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
/// The registers in a `ucontext_t`, by their DWARF numbers, and where they begin.
const CONTEXT_ORDER: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];
const CONTEXT_REGISTERS: i64 = 40;

/// Where a signal's frame has each register, counted from the stack pointer, if the code at `address`
/// returns from a handler. glibc's CFI says that too, and musl has none.
pub fn signal_frame(
    address: u64,
    code_at: impl Fn(Range<u64>) -> Option<Vec<u8>>,
) -> Option<Vec<(Register, i64)>> {
    // From its second instruction, to the byte before it, by which a caller is looked up.
    let around = code_at(address.checked_sub(7)?..address.checked_add(10)?)?;
    let is_it = [0, 7, 8]
        .iter()
        .any(|&at| around.get(at..).is_some_and(|code| code.starts_with(&SIGRETURN)));
    let places = CONTEXT_ORDER.map(Register).into_iter().zip((CONTEXT_REGISTERS..).step_by(8));
    is_it.then(|| places.collect())
}
