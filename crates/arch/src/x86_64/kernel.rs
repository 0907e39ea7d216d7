//! How Linux hands over a thread's registers.

use super::registers::{COUNT, Register, Registers};
use crate::Fields;

/// For each DWARF register, its word in the kernel's `pt_regs` and `user_regs_struct`.
const KERNEL_ORDER: [u64; COUNT] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
/// perf's mask for the general registers and the program counter.
pub const PERF_REGISTERS: u64 = 0xff_01ff;
/// Their DWARF numbers, in the order in which perf gives them.
const PERF_ORDER: [u16; COUNT] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];
/// The size of the kernel's `pt_regs`, with which `user_regs_struct` begins.
pub const PT_REGS_SIZE: u64 = 21 * 8;
/// Where both hold the stack pointer.
pub const PT_REGS_SP: u64 = KERNEL_ORDER[Register::SP.0 as usize] * 8;
/// Where both hold the number of the system call that is under way, or a negative number.
pub const PT_REGS_SYSTEM_CALL: u64 = 15 * 8;
/// Where `user_regs_struct` holds the thread pointer.
pub const USER_REGS_THREAD_POINTER: u64 = PT_REGS_SIZE;

impl Registers {
    /// Reads the kernel's `pt_regs`.
    pub fn from_kernel(pt_regs: &[u8]) -> Self {
        let mut registers = Self::default();
        for (number, word) in (0..).zip(KERNEL_ORDER) {
            registers.set(Register(number), pt_regs.word_at(word * 8));
        }
        registers
    }

    /// Reads the registers of a perf sample that asked for [`PERF_REGISTERS`].
    pub fn from_perf(words: &[u8]) -> Self {
        let mut registers = Self::default();
        for (number, index) in PERF_ORDER.into_iter().zip(0..) {
            registers.set(Register(number), words.word_at(index * 8));
        }
        registers
    }
}
