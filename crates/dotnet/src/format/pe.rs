//! The headers of an assembly's PE image.

use super::Reader;

/// The headers lie within this many bytes.
pub const HEADERS: u64 = 2048;

const PE32_MAGIC: u32 = 0x10b;
const DEBUG_DIRECTORY: usize = 6;
const CLI_DIRECTORY: usize = 14;
const SECTION_SIZE: usize = 40;
const DEBUG_ENTRY_SIZE: usize = 28;

/// A relative virtual address and a size.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub rva: u32,
    pub size: u32,
}

impl Span {
    pub fn at(bytes: &[u8], offset: usize) -> Option<Self> {
        let mut reader = Reader::at(bytes, offset)?;
        Some(Self { rva: reader.u32()?, size: reader.u32()? })
    }
}

#[derive(Debug)]
pub struct Headers {
    pub cli: Span,
    pub debug: Span,
    /// Each with its offset in the file.
    sections: Vec<(Span, u32)>,
}

impl Headers {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let number = |offset, size| Reader::at(bytes, offset)?.number(size);
        let start = number(0x3c, 4)? as usize;
        bytes.get(start..)?.strip_prefix(b"PE\0\0")?;
        let (count, optional) = (number(start + 6, 2)? as usize, start + 24);
        let directories = optional + if number(optional, 2)? == PE32_MAGIC { 96 } else { 112 };
        let table = optional + number(start + 20, 2)? as usize;
        let section = |at| Some((Span::at(bytes, at + 12)?, number(at + 20, 4)?));
        Some(Self {
            cli: Span::at(bytes, directories + 8 * CLI_DIRECTORY)?,
            debug: Span::at(bytes, directories + 8 * DEBUG_DIRECTORY)?,
            sections: (0..count).map_while(|index| section(table + index * SECTION_SIZE)).collect(),
        })
    }

    pub fn file_offset(&self, rva: u32) -> Option<u32> {
        self.sections.iter().find_map(|(span, offset)| {
            offset.checked_add(rva.checked_sub(span.rva).filter(|&inside| inside < span.size)?)
        })
    }
}

/// An entry of the debug directory.
pub struct DebugEntry {
    pub kind: u32,
    pub stamp: u32,
    pub data: Span,
}

impl DebugEntry {
    /// Its data is `RSDS`, the PDB's id but for the stamp, an age, and the PDB's path.
    pub const CODE_VIEW: u32 = 2;
    /// Its data is `MPDB`, a size, and the deflated PDB.
    pub const EMBEDDED: u32 = 17;

    pub fn all(directory: &[u8]) -> impl Iterator<Item = Self> {
        directory.chunks_exact(DEBUG_ENTRY_SIZE).filter_map(|entry| {
            let field = |offset| Reader::at(entry, offset)?.u32();
            let data = Span { size: field(16)?, rva: field(20)? };
            Some(Self { kind: field(12)?, stamp: field(4)?, data })
        })
    }
}
