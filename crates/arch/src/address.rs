use std::fmt;
use std::ops::{Add, Sub};

/// The size of a pointer in the target.
pub const WORD: u64 = 8;
/// The smallest page that a kernel has: no read fails for less. A machine's own may be a multiple.
pub const PAGE_SIZE: u64 = 4096;

/// An address in the target. Arithmetic wraps, because the operands are untrusted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// Whether this is the null pointer.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// This address, unless it is null.
    pub fn non_null(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    /// This address moved by a signed distance.
    pub fn offset(self, distance: i64) -> Self {
        Self(self.0.wrapping_add_signed(distance))
    }

    /// How far this address lies above `base`; huge if it lies below.
    pub fn above(self, base: Self) -> u64 {
        self.0.wrapping_sub(base.0)
    }

    /// The start of the page that holds this address.
    pub fn page(self) -> Self {
        Self(self.0 & !(PAGE_SIZE - 1))
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub<u64> for Address {
    type Output = Self;

    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
