//! The condition flags.

use crate::bits::{mask, signed};

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Flags {
    negative: bool,
    zero: bool,
    pub carry: bool,
    overflow: bool,
}

impl Flags {
    /// From four bits, as an instruction gives them.
    pub fn from_nzcv(bits: u64) -> Self {
        let [negative, zero, carry, overflow] = [8, 4, 2, 1].map(|bit| bits & bit != 0);
        Self { negative, zero, carry, overflow }
    }

    /// As `ands` sets them.
    #[inline(always)]
    pub fn of_logic(result: u64, bits: u32) -> Self {
        let (negative, zero) = (signed(result, bits) < 0, result & mask(bits) == 0);
        Self { negative, zero, ..Self::default() }
    }

    /// A sum and its flags. To subtract is to add the complement, with a carry.
    #[inline(always)]
    pub fn add(a: u64, b: u64, carry: bool, bits: u32) -> (u64, Self) {
        let sum = a.wrapping_add(b).wrapping_add(carry.into());
        let carry = signed(a & b | (a | b) & !sum, bits) < 0;
        let overflow = signed((a ^ sum) & (b ^ sum), bits) < 0;
        (sum, Self { carry, overflow, ..Self::of_logic(sum, bits) })
    }

    /// A condition's lowest bit negates it.
    #[inline(always)]
    pub fn satisfy(self, condition: u8) -> bool {
        let holds = match condition >> 1 {
            0 => self.zero,
            1 => self.carry,
            2 => self.negative,
            3 => self.overflow,
            4 => self.carry && !self.zero,
            5 => self.negative == self.overflow,
            6 => self.negative == self.overflow && !self.zero,
            _ => return true,
        };
        holds != (condition & 1 == 1)
    }
}
