//! The arithmetic flags, and the operations that set them.

use iced_x86::ConditionCode;

use super::operands::{mask, signed};

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Flags {
    pub carry: bool,
    pub zero: bool,
    pub sign: bool,
    pub overflow: bool,
    pub parity: bool,
}

impl Flags {
    /// Sets the flags as `and` does, and returns the result cut to its width.
    pub fn logic(&mut self, result: u64, bits: u32) -> u64 {
        let result = result & mask(bits);
        *self = Self {
            zero: result == 0,
            sign: signed(result, bits) < 0,
            parity: (result as u8).count_ones().is_multiple_of(2),
            ..Self::default()
        };
        result
    }

    pub fn add(&mut self, a: u64, b: u64, carry: bool, bits: u32) -> u64 {
        self.sum(bits, a, b, |a, b| a + b + i128::from(carry))
    }

    pub fn subtract(&mut self, a: u64, b: u64, borrow: bool, bits: u32) -> u64 {
        self.sum(bits, a, b, |a, b| a - b - i128::from(borrow))
    }

    /// Carry and overflow say that the unsigned and the signed result did not fit.
    fn sum(&mut self, bits: u32, a: u64, b: u64, exact: impl Fn(i128, i128) -> i128) -> u64 {
        let unsigned = exact((a & mask(bits)).into(), (b & mask(bits)).into());
        let result = self.logic(unsigned as u64, bits);
        self.carry = unsigned != result.into();
        self.overflow =
            exact(signed(a, bits).into(), signed(b, bits).into()) != signed(result, bits).into();
        result
    }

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
            ConditionCode::p => self.parity,
            ConditionCode::np => !self.parity,
            ConditionCode::l => less,
            ConditionCode::ge => !less,
            ConditionCode::le => less || self.zero,
            ConditionCode::g => !less && !self.zero,
        }
    }
}
