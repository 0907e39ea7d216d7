//! The arithmetic flags, and the operations that set them.

use iced_x86::ConditionCode;

use crate::bits::{mask, signed};

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Flags {
    pub carry: bool,
    pub zero: bool,
    pub sign: bool,
    pub overflow: bool,
    /// The result's low byte, whose parity is seldom asked for.
    low_byte: u8,
}

impl Flags {
    /// Sets the flags as `and` does, and returns the result cut to its width.
    #[inline(always)]
    pub fn logic(&mut self, result: u64, bits: u32) -> u64 {
        let result = result & mask(bits);
        *self = Self {
            zero: result == 0,
            sign: signed(result, bits) < 0,
            low_byte: result as u8,
            ..Self::default()
        };
        result
    }

    /// Carry and overflow say that the unsigned and the signed result did not fit.
    #[inline(always)]
    pub fn add(&mut self, a: u64, b: u64, carry: bool, bits: u32) -> u64 {
        let result = self.logic(a.wrapping_add(b).wrapping_add(carry.into()), bits);
        self.carry = signed(a & b | (a | b) & !result, bits) < 0;
        self.overflow = signed((a ^ result) & (b ^ result), bits) < 0;
        result
    }

    #[inline(always)]
    pub fn subtract(&mut self, a: u64, b: u64, borrow: bool, bits: u32) -> u64 {
        let result = self.add(a, !b, !borrow, bits);
        self.carry = !self.carry;
        result
    }

    #[inline(always)]
    pub fn satisfy(self, condition: ConditionCode) -> bool {
        let less = self.sign != self.overflow;
        match condition {
            ConditionCode::None => true,
            ConditionCode::o => self.overflow,
            ConditionCode::no => !self.overflow,
            ConditionCode::b => self.carry,
            ConditionCode::ae => !self.carry,
            ConditionCode::e => self.zero,
            ConditionCode::ne => !self.zero,
            ConditionCode::be => self.carry || self.zero,
            ConditionCode::a => !self.carry && !self.zero,
            ConditionCode::s => self.sign,
            ConditionCode::ns => !self.sign,
            ConditionCode::p => self.low_byte.count_ones().is_multiple_of(2),
            ConditionCode::np => !self.low_byte.count_ones().is_multiple_of(2),
            ConditionCode::l => less,
            ConditionCode::ge => !less,
            ConditionCode::le => less || self.zero,
            ConditionCode::g => !less && !self.zero,
        }
    }
}
