//! An ELF file of the target. It is read piece by piece and never mapped, so a file that is
//! truncated under us can't crash us. Addresses here count as the file's own symbols do.

pub mod cfi;
mod dynamic;
pub mod symbols;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

/// No table that we read whole is larger than this.
pub const LARGEST_READ: u64 = 256 << 20;
const PLT_SECTIONS: [&str; 3] = [".plt", ".plt.sec", ".plt.got"];

/// Why a file can't be used.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ElfError {
    #[error("it is not a 64-bit ELF file, or is damaged")]
    Malformed,
    #[error("it is built for another CPU, and stackbraid reads x86-64 only")]
    OtherCpu,
}

#[derive(Debug, Clone)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub file_size: u64,
    pub executable: bool,
    pub writable: bool,
}

#[derive(Debug)]
pub struct Section {
    name: Vec<u8>,
    pub addresses: Range<u64>,
    offset: u64,
    link: usize,
    has_bytes: bool,
}

#[derive(Debug)]
pub struct Elf {
    pub file: File,
    pub entry: u64,
    pub segments: Vec<Segment>,
    sections: Vec<Section>,
    has_section_table: bool,
    /// The build id, and its address.
    pub build_id: Option<(Vec<u8>, u64)>,
}

impl Elf {
    pub fn parse(file: File) -> Result<Self, ElfError> {
        let mut identity = [0; 20];
        file.read_exact_at(&mut identity, 0).map_err(|_| ElfError::Malformed)?;
        if identity.starts_with(&elf::ELFMAG) && identity[18..] != elf::EM_X86_64.0.to_le_bytes() {
            return Err(ElfError::OtherCpu);
        }
        Self::from_headers(file).ok_or(ElfError::Malformed)
    }

    fn from_headers(file: File) -> Option<Self> {
        let data = &ReadCache::new(file.try_clone().ok()?);
        let header = elf::FileHeader64::<LE>::parse(data).ok()?;
        let headers = header.program_headers(LE, data).ok()?;
        let (mut segments, mut build_id) = (Vec::new(), None);
        for segment in headers {
            let start = segment.p_vaddr(LE);
            if segment.p_type(LE) == elf::PT_LOAD {
                segments.push(Segment {
                    addresses: start..start.saturating_add(segment.p_memsz(LE)),
                    offset: segment.p_offset(LE),
                    file_size: segment.p_filesz(LE),
                    executable: segment.p_flags(LE).0 & elf::PF_X.0 != 0,
                    writable: segment.p_flags(LE).0 & elf::PF_W.0 != 0,
                });
            } else if let Ok(Some(mut notes)) = segment.notes(LE, data) {
                let bytes = segment.data(LE, data).unwrap_or_default();
                while let Ok(Some(note)) = notes.next() {
                    if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
                        let within =
                            note.desc().as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
                        build_id = Some((note.desc().to_vec(), start.wrapping_add(within as u64)));
                    }
                }
            }
        }
        let table = header.sections(LE, data).unwrap_or_default();
        let sections = table.iter().map(|section| Section {
            name: table.section_name(LE, section).unwrap_or_default().to_vec(),
            addresses: section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE)),
            offset: section.sh_offset(LE),
            link: section.sh_link(LE) as usize,
            has_bytes: section.sh_type(LE) != elf::SHT_NOBITS,
        });
        let (entry, has_section_table) = (header.e_entry(LE), !table.is_empty());
        let mut elf = Self {
            file,
            entry,
            segments,
            sections: sections.collect(),
            has_section_table,
            build_id,
        };
        if !has_section_table {
            elf.sections = dynamic::sections(&elf, headers).unwrap_or_default();
        }
        Some(elf)
    }

    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(length).filter(|&length| length <= LARGEST_READ)? as usize];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    /// What the file puts at these addresses, if it holds them all.
    pub fn bytes(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let segment =
            self.segments.iter().find(|segment| segment.addresses.contains(&range.start))?;
        let (within, length) =
            (range.start - segment.addresses.start, range.end.checked_sub(range.start)?);
        (within.checked_add(length)? <= segment.file_size).then_some(())?;
        self.read(segment.offset.checked_add(within)?, length)
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes() && section.has_bytes)
    }

    pub fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        self.read(section.offset, section.addresses.end - section.addresses.start)
    }

    /// A symbol table and its strings.
    pub fn symbol_table(&self, name: &str) -> Option<(Vec<u8>, Vec<u8>)> {
        let section = self.section(name)?;
        self.contents(section).zip(self.contents(self.sections.get(section.link)?))
    }

    /// The start of the PLT entry that holds this address, if it lies in a PLT.
    pub fn plt_entry(&self, address: u64) -> Option<u64> {
        if !self.has_section_table {
            let code = self
                .bytes(address..address.checked_add(16)?)
                .filter(|_| address.is_multiple_of(8))?;
            return stackbraid_machine::stub_slot(&code, address).map(|_| address);
        }
        let (name, plt) = PLT_SECTIONS.into_iter().find_map(|name| {
            Some((name, self.section(name).filter(|plt| plt.addresses.contains(&address))?))
        })?;
        // Entries of `.plt.got` are half the size, unless they begin with a landing pad.
        let size = if name == ".plt.got" && self.section(".plt.sec").is_none() { 8 } else { 16 };
        Some(address - (address - plt.addresses.start) % size)
    }
}
