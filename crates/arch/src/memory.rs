use std::ffi::CStr;

use crate::Address;

/// The target's memory as it is now: good for names and code, never for the shape of a stack.
///
/// A snapshot's `Frozen` memory does not implement this, so that one can't be passed for the other.
pub trait Memory {
    /// Fills the start of `into` and returns how many bytes could be read.
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize;

    /// The bytes from `at` on that are at hand without a read; none unless this is a copy.
    fn lend(&self, _at: Address) -> &[u8] {
        &[]
    }

    /// Fills all of `into`.
    fn read(&self, at: Address, into: &mut [u8]) -> Option<()> {
        (self.read_some(at, into) == into.len()).then_some(())
    }

    /// Exactly `length` bytes. The caller bounds the length.
    fn bytes(&self, at: Address, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(at, &mut bytes).map(|()| bytes)
    }

    /// A 64-bit word.
    fn word(&self, at: Address) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(at, &mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    /// A pointer, which may be null.
    fn pointer(&self, at: Address) -> Option<Address> {
        self.word(at).map(Address)
    }

    /// A pointer that is not null.
    fn non_null(&self, at: Address) -> Option<Address> {
        self.pointer(at)?.non_null()
    }

    /// As many bytes as can be read, up to `limit`.
    fn up_to(&self, at: Address, limit: usize) -> Vec<u8> {
        let mut bytes = vec![0; limit];
        let length = self.read_some(at, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    /// The bytes before a NUL that comes within `limit` bytes.
    fn c_string(&self, at: Address, limit: usize) -> Option<Vec<u8>> {
        Some(CStr::from_bytes_until_nul(&self.up_to(at, limit)).ok()?.to_bytes().to_vec())
    }
}

/// The fields of a struct that was copied from the target.
pub trait Fields {
    /// The 64-bit field at `offset`.
    fn word_at(&self, offset: u64) -> Option<u64>;

    /// The 32-bit field at `offset`.
    fn u32_at(&self, offset: u64) -> Option<u32>;

    /// The pointer at `offset`, which may be null.
    fn pointer_at(&self, offset: u64) -> Option<Address> {
        self.word_at(offset).map(Address)
    }
}

impl Fields for [u8] {
    #[inline]
    fn word_at(&self, offset: u64) -> Option<u64> {
        self.get(offset as usize..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    #[inline]
    fn u32_at(&self, offset: u64) -> Option<u32> {
        self.get(offset as usize..)?.first_chunk().copied().map(u32::from_le_bytes)
    }
}
