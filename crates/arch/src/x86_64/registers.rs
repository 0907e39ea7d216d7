//! The general registers.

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
    /// The column of the return address in CFI.
    pub const RETURN_ADDRESS: Self = Self::RIP;

    /// The register that instructions encode as `number`, which is below 16.
    pub fn encoded_as(number: usize) -> Self {
        Self([0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][number])
    }
}

pub const COUNT: usize = 17;
pub const CALLEE_SAVED: u64 = 1 << 3 | 1 << 6 | 0b1111 << 12;
