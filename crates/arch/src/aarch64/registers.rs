//! The general registers.

/// A register, by its DWARF number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Register(pub u16);

#[allow(missing_docs)]
impl Register {
    pub const X19: Self = Self(19);
    pub const FP: Self = Self(29);
    /// The link register, in which a call leaves its return address.
    pub const LR: Self = Self(30);
    pub const SP: Self = Self(31);
    pub const PC: Self = Self(32);

    /// The column of the return address in CFI.
    pub const RETURN_ADDRESS: Self = Self::LR;

    /// The register that instructions encode as `number`, which is below 31.
    pub fn encoded_as(number: usize) -> Self {
        Self(number as u16)
    }
}

pub const COUNT: usize = 33;
/// x19 to x29.
pub const CALLEE_SAVED: u64 = 0x7ff << 19;
