//! Finding the sections that matter in a file that has no table of them, as the loader does.

use std::ops::Range;

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, elf};
use stackbraid_arch::{Fields, WORD};

use super::headers::{Section, Segment};

const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const STRINGS_SIZE: u64 = 10;
/// Each table's name, and the tags of its address and its size.
const RELOCATIONS: [(&str, u64, u64); 2] = [(".rela.dyn", 7, 8), (".rela.plt", 23, 2)];
const SYMBOL_SIZE: u64 = 24;
/// The unwind index points at its table from here, by a signed 32-bit distance.
const EH_FRAME_POINTER: u64 = 4;

pub(super) fn sections(
    headers: &[elf::ProgramHeader64<LE>],
    segments: &[Segment],
    bytes: impl Fn(Range<u64>) -> Option<Vec<u8>>,
) -> Option<Vec<Section>> {
    let range_of = |kind| {
        let header = headers.iter().find(|header| header.p_type(LE) == kind)?;
        Some(header.p_vaddr(LE)..header.p_vaddr(LE).checked_add(header.p_filesz(LE))?)
    };
    // Without a length, a section goes to the end of its segment.
    let section = |name: &str, start: u64, length: Option<u64>| {
        let segment = segments.iter().find(|segment| segment.addresses.contains(&start))?;
        let within = start - segment.addresses.start;
        let end = start.checked_add(length.or(segment.file_size.checked_sub(within))?)?;
        // The strings come first.
        Some(Section {
            name: name.into(),
            addresses: start..end,
            offset: segment.offset.checked_add(within)?,
            link: 0,
            has_bytes: true,
            is_compressed: false,
        })
    };
    let dynamic = bytes(range_of(elf::PT_DYNAMIC)?)?;
    let value = |tag| {
        dynamic
            .chunks_exact(2 * WORD as usize)
            .find(|entry| entry.word_at(0) == Some(tag))?
            .word_at(WORD)
    };

    // Nothing records the symbols' size, but another table always follows them.
    let symbols = value(SYMBOLS)?;
    let next = dynamic
        .chunks_exact(2 * WORD as usize)
        .filter(|entry| is_table(entry))
        .filter_map(|entry| entry.word_at(WORD));
    let symbols_size =
        next.filter_map(|start| start.checked_sub(symbols)).filter(|&size| size > 0).min()?;
    let mut sections = vec![
        section(".dynstr", value(STRINGS)?, value(STRINGS_SIZE))?,
        section(".dynsym", symbols, Some(symbols_size / SYMBOL_SIZE * SYMBOL_SIZE))?,
    ];
    sections.extend(
        RELOCATIONS
            .iter()
            .filter_map(|&(name, start, size)| section(name, value(start)?, value(size))),
    );
    sections
        .extend(range_of(elf::PT_INTERP).and_then(|range| section(".interp", range.start, None)));
    sections.extend(range_of(elf::PT_GNU_EH_FRAME).and_then(|index| {
        let distance = bytes(index.clone())?.u32_at(EH_FRAME_POINTER)? as i32;
        section(
            ".eh_frame",
            (index.start + EH_FRAME_POINTER).wrapping_add_signed(distance.into()),
            None,
        )
    }));
    Some(sections)
}

/// Whether an entry holds the address of the strings, the versions or the relocations.
fn is_table(entry: &[u8]) -> bool {
    const VERSIONS: u64 = 0x6fff_fff0;
    entry.word_at(0).is_some_and(|tag| [STRINGS, VERSIONS, RELOCATIONS[0].1].contains(&tag))
}
