//! An ELF file of the target. It is read in parts and never mapped, so a file that is
//! truncated under us can't crash us. Addresses here count as the file's own symbols do.

mod dynamic;
mod headers;

use std::fs::File;
use std::io;
use std::ops::Range;

use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use stackbraid_arch::abi::{self, ELF_MACHINE};
use stackbraid_arch::{LONGEST_STUB, PltLayout, plt_layout};
use stackbraid_process::BoundedFile;

pub use self::headers::{Section, Segment};

/// No table that we read whole is larger than this.
pub const LARGEST_READ: u64 = 256 << 20;
/// The most that is read of a file's headers, and again of its notes. Real ones have a few KB.
const LARGEST_HEADERS: u64 = 1 << 20;
const LONGEST_BUILD_ID: usize = 64;
const IDENTITY_SIZE: u64 = 20;
const PLT_SECTIONS: [&str; 3] = [".plt", ".plt.sec", ".plt.got"];

/// Why a file can't be used.
#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    /// Its headers make no sense.
    #[error("it is not a 64-bit ELF file, or is damaged")]
    Malformed,
    /// Its `e_machine` is not ours.
    #[error("it is built for another CPU, and stackbraid reads {} only", abi::NAME)]
    OtherCpu,
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<ElfError> for io::Error {
    fn from(error: ElfError) -> Self {
        match error {
            ElfError::Malformed => Self::new(io::ErrorKind::InvalidData, error),
            ElfError::OtherCpu => Self::new(io::ErrorKind::Unsupported, error),
            ElfError::Io(error) => error,
        }
    }
}

/// An open file, with its headers parsed.
#[derive(Debug)]
pub struct Elf {
    /// The file.
    pub file: BoundedFile,
    /// The entry point.
    pub entry: u64,
    /// What the loader maps.
    pub segments: Vec<Segment>,
    sections: Vec<Section>,
    has_section_table: bool,
    plt: PltLayout,
    /// It has a table of sections that can't be read.
    pub is_cut_short: bool,
    /// The build id, and its address.
    pub build_id: Option<(Vec<u8>, u64)>,
}

impl Elf {
    /// Reads the headers.
    pub fn parse(file: File) -> Result<Self, ElfError> {
        let file = BoundedFile::new(file)?;
        if file.length() < IDENTITY_SIZE {
            return Err(ElfError::Malformed);
        }
        let identity = file.read(0, IDENTITY_SIZE, IDENTITY_SIZE)?;
        if identity.starts_with(&elf::ELFMAG) && identity[18..] != ELF_MACHINE.to_le_bytes() {
            return Err(ElfError::OtherCpu);
        }
        Self::from_headers(file).ok_or(ElfError::Malformed)
    }

    fn from_headers(file: BoundedFile) -> Option<Self> {
        let (data, note_data) = (file.headers(LARGEST_HEADERS), file.headers(LARGEST_HEADERS));
        let header = elf::FileHeader64::<LE>::parse(&data).ok()?;
        let headers = header.program_headers(LE, &data).ok()?.to_vec();
        let (mut segments, mut build_id) = (Vec::new(), None);
        for segment in &headers {
            let start = segment.p_vaddr(LE);
            if segment.p_type(LE) == elf::PT_LOAD {
                segments.push(Segment {
                    addresses: start..start.saturating_add(segment.p_memsz(LE)),
                    offset: segment.p_offset(LE),
                    file_size: segment.p_filesz(LE),
                    executable: segment.p_flags(LE).0 & elf::PF_X.0 != 0,
                    writable: segment.p_flags(LE).0 & elf::PF_W.0 != 0,
                });
            } else if segment.p_type(LE) == elf::PT_NOTE
                && let Ok(notes) = segment.data(LE, &note_data)
            {
                build_id = build_id_in(notes, segment.p_align(LE), start).or(build_id);
            }
        }
        let table = header.sections(LE, &data);
        let (is_cut_short, table) = (table.is_err(), table.unwrap_or_default());
        // A file of `dwz` has no segments, and those of a separate debug file may be stale.
        if build_id.is_none()
            && let Some((_, section)) = table.section_by_name(LE, b".note.gnu.build-id")
            && let Ok(notes) = section.data(LE, &note_data)
        {
            build_id = build_id_in(notes, section.sh_addralign(LE), section.sh_addr(LE));
        }
        let sections = table.iter().map(|section| Section {
            name: table.section_name(LE, section).unwrap_or_default().to_vec(),
            addresses: section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE)),
            offset: section.sh_offset(LE),
            link: section.sh_link(LE) as usize,
            has_bytes: section.sh_type(LE) != elf::SHT_NOBITS,
            is_compressed: section.sh_flags(LE).contains(elf::SHF_COMPRESSED),
        });
        let sections = sections.collect();
        let (entry, has_section_table) = (header.e_entry(LE), !table.is_empty());
        let plt = plt_layout(&[]);
        let mut elf = Self {
            file,
            entry,
            segments,
            sections,
            has_section_table,
            plt,
            is_cut_short,
            build_id,
        };
        if let Some(plt) = elf.section(".plt") {
            let start = elf.read(plt.offset, plt.length().min(4 * LONGEST_STUB));
            elf.plt = plt_layout(&start.unwrap_or_default());
        }
        if !has_section_table {
            let found = dynamic::sections(&headers, &elf.segments, |range| elf.bytes(range));
            elf.sections = found.unwrap_or_default();
        }
        Some(elf)
    }

    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        self.file.read(offset, length, LARGEST_READ).ok()
    }

    /// What the file puts at these addresses, if it holds them all.
    pub fn bytes(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let segment =
            self.segments.iter().find(|segment| segment.addresses.contains(&range.start))?;
        let (within, length) =
            (range.start - segment.addresses.start, range.end.checked_sub(range.start)?);
        if within.checked_add(length)? > segment.file_size {
            return None;
        }
        self.read(segment.offset.checked_add(within)?, length)
    }

    /// The section of this name, unless it is `SHT_NOBITS`.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name.as_bytes() && section.has_bytes)
    }

    /// A section's bytes, as they are stored.
    pub fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        self.read(section.offset, section.length())
    }

    /// The section that this one refers to: for a symbol table, its strings.
    pub fn linked(&self, section: &Section) -> Option<&Section> {
        self.sections.get(section.link)
    }

    /// The start of the PLT entry that holds this address, if it lies in a PLT.
    pub fn plt_entry(&self, address: u64) -> Option<u64> {
        if !self.has_section_table {
            if !address.is_multiple_of(LONGEST_STUB / 2) {
                return None;
            }
            let code = self.bytes(address..address.checked_add(LONGEST_STUB)?)?;
            return stackbraid_arch::stub_slot(&code, address).map(|_| address);
        }
        let (name, plt) = PLT_SECTIONS.into_iter().find_map(|name| {
            Some((name, self.section(name).filter(|plt| plt.addresses.contains(&address))?))
        })?;
        let is_short = name == ".plt.got" && self.section(".plt.sec").is_none();
        let size = if is_short { self.plt.entry / 2 } else { self.plt.entry };
        let (within, header) = (address - plt.addresses.start, self.plt.header);
        match within.checked_sub(if name == ".plt" { header } else { 0 }) {
            Some(after_header) => Some(address - after_header % size),
            None => Some(plt.addresses.start),
        }
    }
}

/// The build id in the notes that lie at `start`, and its address.
fn build_id_in(bytes: &[u8], alignment: u64, start: u64) -> Option<(Vec<u8>, u64)> {
    let notes = NoteIterator::<elf::FileHeader64<LE>>::new(LE, alignment, bytes).ok()?;
    let id = notes.map_while(Result::ok).find_map(|note| {
        let is_id = note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID;
        (is_id && note.desc().len() <= LONGEST_BUILD_ID).then(|| note.desc())
    })?;
    let within = id.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
    Some((id.to_vec(), start.wrapping_add(within as u64)))
}
