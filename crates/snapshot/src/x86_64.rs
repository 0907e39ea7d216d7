//! The registers of x86-64, and glibc's thread control block there.

use crate::Address;

/// Bytes below the stack pointer that a function may still use.
pub const RED_ZONE: u64 = 128;
/// Where the thread control block points at its table of TLS blocks.
pub const TCB_DTV: u64 = 8;
/// Where it holds the secret that `setjmp` mangles pointers with.
pub const TCB_POINTER_GUARD: u64 = 0x30;

/// Undoes what glibc's `setjmp` does to a pointer.
pub fn demangle_pointer(mangled: u64, guard: u64) -> Address {
    Address(mangled.rotate_right(17) ^ guard)
}

/// A register, by its DWARF number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub u16);

#[allow(missing_docs)]
impl Register {
    pub const RBX: Self = Self(3);
    pub const RBP: Self = Self(6);
    pub const RSP: Self = Self(7);
    pub const R12: Self = Self(12);
    pub const R13: Self = Self(13);
    pub const R14: Self = Self(14);
    pub const R15: Self = Self(15);
    pub const RIP: Self = Self(16);

    pub const PC: Self = Self::RIP;
    pub const SP: Self = Self::RSP;
    pub const FP: Self = Self::RBP;
}

const COUNT: usize = 17;
const CALLEE_SAVED: u32 = 1 << 3 | 1 << 6 | 0b1111 << 12;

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

/// General registers, each of which may be unknown.
#[derive(Debug, Default, Clone, Copy)]
pub struct Registers {
    values: [u64; COUNT],
    known: u32,
}

impl Registers {
    /// Registers of which only these two are known.
    pub fn at(pc: Address, sp: Address) -> Self {
        let mut registers = Self::default();
        registers.set(Register::PC, Some(pc.0));
        registers.set(Register::SP, Some(sp.0));
        registers
    }

    /// Reads the kernel's `pt_regs`.
    pub fn from_kernel(pt_regs: &[u8]) -> Self {
        use crate::Fields;
        let mut registers = Self::default();
        for (number, word) in (0..).zip(KERNEL_ORDER) {
            registers.set(Register(number), pt_regs.word_at(word * 8));
        }
        registers
    }

    /// Reads the registers of a perf sample that asked for [`PERF_REGISTERS`].
    pub fn from_perf(words: &[u8]) -> Self {
        use crate::Fields;
        let mut registers = Self::default();
        for (number, index) in PERF_ORDER.into_iter().zip(0..) {
            registers.set(Register(number), words.word_at(index * 8));
        }
        registers
    }

    /// A register's value, if it is known.
    #[inline]
    pub fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register.0))?;
        (self.known >> register.0 & 1 == 1).then_some(value)
    }

    /// Sets or forgets a register. Those that we don't track are ignored.
    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register.0) | u32::from(value.is_some()) << register.0;
        }
    }

    /// What a caller may still rely on: the registers that a call preserves.
    #[inline]
    pub fn preserved(&self) -> Self {
        Self { values: self.values, known: self.known & CALLEE_SAVED }
    }

    /// The program counter; null if unknown.
    #[inline]
    pub fn pc(&self) -> Address {
        Address(self.get(Register::PC).unwrap_or(0))
    }

    /// The stack pointer; null if unknown.
    #[inline]
    pub fn sp(&self) -> Address {
        Address(self.get(Register::SP).unwrap_or(0))
    }
}
