//! Asking DWARF for the fields of one feature. One that is missing, or has another width than we
//! read, is that feature's fault.

use stackbraid_symbols::{Member, Types};

use crate::layout::{Fault, Faults, Feature};

/// No struct that we read is larger. DWARF is as untrusted as the rest of the target.
const LARGEST_STRUCT: u64 = 1 << 16;

/// A field's path, or several between `|` where it has been renamed.
pub type Path = &'static str;

pub struct Reader<'a> {
    pub types: &'a Types,
    pub feature: Feature,
    pub faults: Faults,
}

impl Reader<'_> {
    /// The questions that follow are for this feature.
    pub fn begin(&mut self, feature: Feature) {
        self.feature = feature;
    }

    pub fn require(&mut self, holds: bool, path: Path) {
        if !holds {
            self.faults.add(self.feature, Fault(path.split('|').next().unwrap_or(path)));
        }
    }

    fn member(&self, path: Path) -> Option<Member> {
        let member = path.split('|').find_map(|path| self.types.member(path))?;
        (member.bit_offset.max(member.bit_size) < 8 * LARGEST_STRUCT).then_some(member)
    }

    pub fn has(&self, path: Path) -> bool {
        self.member(path).is_some()
    }

    /// In bits, from the start of its struct.
    pub fn bits(&mut self, path: Path) -> Member {
        self.require(self.has(path), path);
        self.member(path).unwrap_or(Member { bit_offset: 0, bit_size: 0 })
    }

    /// The offset of a field of which we read so many bits, or fewer.
    pub fn at_least(&mut self, bits: u64, path: Path) -> u64 {
        let member = self.bits(path);
        self.require(member.bit_offset.is_multiple_of(8) && member.bit_size >= bits, path);
        member.bit_offset / 8
    }

    /// Of a pointer, a `VALUE` or a struct.
    pub fn word(&mut self, path: Path) -> u64 {
        self.at_least(64, path)
    }

    pub fn u32(&mut self, path: Path) -> u64 {
        self.at_least(32, path)
    }

    /// Of a word that some releases lack.
    pub fn optional(&mut self, path: Path) -> Option<u64> {
        self.has(path).then(|| self.word(path))
    }

    /// The size of a struct, which is never zero.
    pub fn size(&mut self, path: Path) -> u64 {
        self.at_least(8, path);
        (self.bits(path).bit_size / 8).max(1)
    }

    /// These fields must lie where we have always found them.
    pub fn fixed(&mut self, fields: &[(u64, Path)]) {
        for &(offset, path) in fields {
            let found = self.at_least(0, path);
            self.require(found == offset, path);
        }
    }

    /// A compiler leaves out the enums that no code uses, so a missing one is no fault.
    pub fn enumerator(&self, names: Path) -> Option<u64> {
        names.split('|').find_map(|name| self.types.enumerator(name))
    }

    /// These enumerators must have the values that they have always had.
    pub fn fixed_values(&mut self, values: &[(u64, Path)]) {
        for &(value, name) in values {
            self.require(self.enumerator(name).is_none_or(|found| found == value), name);
        }
    }
}
