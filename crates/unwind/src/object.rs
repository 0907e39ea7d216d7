//! A binary, as one process has loaded it.

use std::rc::Rc;

use stackbraid_arch::abi::LARGEST_PAGE_SIZE;
use stackbraid_process::Mapping;
use stackbraid_snapshot::{Address, Memory};

use crate::Binary;

/// How much code identifies a file that has no build id.
const SIGNATURE_LENGTH: u64 = 1024;

/// A binary, where one process has loaded it.
#[derive(Clone)]
pub struct Object {
    /// The file.
    pub binary: Rc<Binary>,
    /// Where its address 0 lies.
    pub base: Address,
}

impl Object {
    /// The object that an executable mapping of `binary` belongs to.
    pub fn mapped_at(binary: Rc<Binary>, mapping: &Mapping) -> Option<Self> {
        let segment = binary.elf.segments.iter().find(|segment| {
            let offsets = segment.offset & !(LARGEST_PAGE_SIZE - 1)
                ..segment.offset.saturating_add(segment.file_size);
            segment.executable && offsets.contains(&mapping.offset)
        })?;
        let base = mapping.range.start - mapping.offset + segment.offset - segment.addresses.start;
        Some(Self { binary, base })
    }

    /// The object whose first page lies at `start`.
    pub fn loaded_at(binary: Rc<Binary>, start: Address) -> Option<Self> {
        let base = start - Address(binary.elf.segments.first()?.addresses.start).page().0;
        Some(Self { binary, base })
    }

    /// The address of an exported symbol.
    pub fn export(&self, name: &str) -> Option<Address> {
        Some(self.base + self.binary.export(name)?)
    }

    /// Whether the two are one.
    pub fn is(&self, other: &Self) -> bool {
        self.base == other.base && Rc::ptr_eq(&self.binary, &other.binary)
    }

    /// What it can be recognised by in memory.
    pub fn signature(&self) -> Option<Signature> {
        let elf = &self.binary.elf;
        let (bytes, at) = elf.build_id.clone().or_else(|| {
            let text = elf.section(".text")?.addresses.clone();
            Some((
                elf.bytes(text.start..text.end.min(text.start.saturating_add(SIGNATURE_LENGTH)))?,
                text.start,
            ))
        })?;
        Some(Signature { bytes, at: self.base + at })
    }
}

/// Bytes that an object has in memory for as long as it is loaded.
#[derive(Clone)]
pub struct Signature {
    bytes: Vec<u8>,
    at: Address,
}

impl Signature {
    /// Whether they are there; `None` if that memory can't be read.
    pub fn is_in(&self, memory: &dyn Memory) -> Option<bool> {
        Some(memory.bytes(self.at, self.bytes.len() as u64)? == self.bytes)
    }
}
