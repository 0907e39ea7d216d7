//! The general registers.

use crate::Address;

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

    /// The register that instructions encode as `number`, which is below 16.
    pub fn encoded_as(number: usize) -> Self {
        Self([0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][number])
    }
}

pub(super) const COUNT: usize = 17;
const CALLEE_SAVED: u32 = 1 << 3 | 1 << 6 | 0b1111 << 12;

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
