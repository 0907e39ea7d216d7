//! A thread's general registers.

use crate::cpu::kernel::{KERNEL_ORDER, PERF_ORDER};
use crate::cpu::registers::{CALLEE_SAVED, COUNT, Register};
use crate::{Address, Fields};

/// General registers, each of which may be unknown.
#[derive(Debug, Clone, Copy)]
pub struct Registers {
    values: [u64; COUNT],
    known: u64,
}

impl Default for Registers {
    fn default() -> Self {
        Self { values: [0; _], known: 0 }
    }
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
        let mut registers = Self::default();
        for (number, word) in (0..).zip(KERNEL_ORDER) {
            registers.set(Register(number), pt_regs.word_at(word * 8));
        }
        registers
    }

    /// Reads the registers of a perf sample that asked for `PERF_REGISTERS`.
    pub fn from_perf(words: &[u8]) -> Self {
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
            self.known = self.known & !(1 << register.0) | u64::from(value.is_some()) << register.0;
        }
    }

    /// The values of those that are known.
    pub fn values(&self) -> impl Iterator<Item = u64> {
        (0..COUNT as u16).filter_map(|number| self.get(Register(number)))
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
