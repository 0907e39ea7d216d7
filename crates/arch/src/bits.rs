//! Integers of less than 64 bits.

/// The low `bits` bits, all set.
#[inline(always)]
pub fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The low `bits` bits of `value`, as a signed number.
#[inline(always)]
pub fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}
