//! Rebuilding an ELF file from the process's memory, when the file itself is out of reach. What
//! was never loaded is missing: the table of sections, private symbols and debug information.

use std::mem::offset_of;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use stackbraid_snapshot::{Address, Fields, Memory, PAGE_SIZE, WORD};

const LARGEST_IMAGE: u64 = 256 << 20;

/// The file whose first page is loaded at `start`.
pub(crate) fn rebuild(memory: &dyn Memory, start: Address) -> Option<Vec<u8>> {
    type Header = elf::FileHeader64<LE>;
    let first_page = memory.bytes(start, PAGE_SIZE)?;
    let segments = Header::parse(&*first_page).ok()?.program_headers(LE, &*first_page).ok()?;
    let loaded = || segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let base = start - Address(loaded().next()?.p_vaddr(LE)).page().0;
    // Segments may overlap, so the size of the image does not bound the work.
    if loaded().map(|segment| u128::from(segment.p_filesz(LE))).sum::<u128>() > LARGEST_IMAGE.into()
    {
        return None;
    }
    let mut image = Vec::new();
    for segment in loaded() {
        let (offset, length) = segment.file_range(LE);
        let end = offset.checked_add(length).filter(|&end| end <= LARGEST_IMAGE)? as usize;
        image.resize(image.len().max(end), 0);
        memory.read(base + segment.p_vaddr(LE), &mut image[offset as usize..end])?;
    }
    image.get_mut(offset_of!(Header, e_shoff)..offset_of!(Header, e_flags))?.fill(0);

    // The loader has turned some of the dynamic section's values into addresses.
    let (offset, length) =
        segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC)?.file_range(LE);
    for entry in image
        .get_mut(offset as usize..)?
        .get_mut(..length as usize)?
        .chunks_exact_mut(2 * WORD as usize)
    {
        let within = entry.pointer_at(WORD)?.above(base);
        if within < LARGEST_IMAGE {
            entry[WORD as usize..].copy_from_slice(&within.to_le_bytes());
        }
    }
    Some(image)
}
