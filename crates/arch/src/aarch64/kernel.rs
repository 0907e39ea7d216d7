//! What Linux does in its own way on this CPU.

use std::ops::Range;

use object::elf::{NT_ARM_TLS, NoteType};

use super::registers::{COUNT, Register};
use crate::{Address, Fields, Memory, WORD};

/// perf's mask for the general registers and the program counter.
pub const PERF_REGISTERS: u64 = (1 << COUNT) - 1;
/// Their DWARF numbers, in the order in which perf gives them.
pub(crate) const PERF_ORDER: Range<u16> = 0..COUNT as u16;
/// For each DWARF register, its word in `user_pt_regs`.
pub(crate) const KERNEL_ORDER: Range<u64> = 0..COUNT as u64;
/// The size of `user_pt_regs`, with which the kernel's `pt_regs` begins.
pub const PT_REGS_SIZE: u64 = 34 * WORD;
/// Where it holds the stack pointer.
pub const PT_REGS_SP: u64 = Register::SP.0 as u64 * WORD;
/// Where it holds the program counter.
pub const PT_REGS_PC: u64 = Register::PC.0 as u64 * WORD;
/// Where it holds x8, which names a system call.
const PT_REGS_SYSTEM_CALL: u64 = 8 * WORD;
/// The note of a core file that has a thread's pointer, and where it is among that note's registers.
pub const THREAD_POINTER_NOTE: (NoteType, u64) = (NT_ARM_TLS, 0);
/// The path from `task_struct` to the thread pointer.
pub const TASK_THREAD_POINTER: &[&str] = &["thread", "uw", "tp_value"];
/// How far the end of a store lies past the program counter that its watchpoint reports. The trap
/// comes before the store.
pub const STORE_END_AFTER_TRAP: u64 = 4;
/// A thread sets its own pointer, and the kernel notes that only as the thread leaves its CPU.
pub const TRACKS_THREAD_POINTER: bool = false;

/// The system calls that this CPU has only in their later forms. No call has these numbers.
#[allow(missing_docs)]
pub mod old_calls {
    pub const EPOLL_WAIT: i64 = i64::MIN;
    pub const PAUSE: i64 = i64::MIN + 1;
    pub const POLL: i64 = i64::MIN + 2;
    pub const SELECT: i64 = i64::MIN + 3;
}

/// `svc #0`
const SYSTEM_CALL: [u8; 4] = 0xd400_0001_u32.to_le_bytes();
/// `mov x8, #__NR_rt_sigreturn`
const CHOOSE_SIGRETURN: [u8; 4] = 0xd280_1168_u32.to_le_bytes();
/// `uc.uc_mcontext.regs` in `struct rt_sigframe`.
const SIGNAL_FRAME_REGISTERS: i64 = 312;

/// Whether the instruction at this address makes a system call.
pub fn is_system_call(memory: &dyn Memory, at: Address) -> bool {
    memory.bytes(at, 4).is_some_and(|code| code == SYSTEM_CALL)
}

/// The system call that a thread with this `user_pt_regs` was stopped in. Before a stop, the kernel
/// forgets the call, and moves back to its instruction if it is to start again (`do_signal` in
/// arch/arm64/kernel/signal.c).
pub fn system_call(user_regs: &[u8], memory: &dyn Memory) -> Option<i64> {
    let (pc, number) = (user_regs.pointer_at(PT_REGS_PC)?, user_regs.word_at(PT_REGS_SYSTEM_CALL)?);
    (is_system_call(memory, pc) || is_system_call(memory, pc - 4)).then_some(number as i64)
}

/// Where a signal's frame has each register, counted from the stack pointer, if the code at `address`
/// returns from a handler. The kernel gives that code no CFI, and unwinders know it by its bytes.
pub fn signal_frame(
    address: u64,
    code_at: impl Fn(Range<u64>) -> Option<Vec<u8>>,
) -> Option<Vec<(Register, i64)>> {
    // A caller is looked up by the byte before its return address.
    let next = address.checked_next_multiple_of(4)?;
    let sigreturn = [CHOOSE_SIGRETURN, SYSTEM_CALL].concat();
    let begins = |start: u64| code_at(start..start.wrapping_add(8)).as_ref() == Some(&sigreturn);
    let place = |number| (Register(number), SIGNAL_FRAME_REGISTERS + i64::from(number) * 8);
    (begins(next) || begins(next.wrapping_sub(4))).then(|| PERF_ORDER.map(place).collect())
}
