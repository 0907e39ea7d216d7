//! Finding the one compilation unit that describes an address. Opening all the thousands that a
//! library has would take most of a snapshot's time, and of a recording's memory.

use std::ops::Range;

use gimli::{DebugInfoOffset, Reader as _, Section};
use rustc_hash::FxHashSet;

use super::reader::Reader;

/// What must be opened for an address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scope {
    Unit(DebugInfoOffset),
    All,
}

pub struct UnitIndex {
    /// In order of address.
    ranges: Vec<(Range<u64>, DebugInfoOffset)>,
    /// No unit is missing from it, as those that clang makes are.
    is_complete: bool,
}

impl UnitIndex {
    pub fn read(dwarf: &gimli::Dwarf<Reader<'_>>) -> gimli::Result<Self> {
        // With a shared file, each unit that is opened would open all of that file's.
        if dwarf.sup().is_some() {
            return Ok(Self { ranges: Vec::new(), is_complete: false });
        }
        let (mut ranges, mut listed) = (Vec::new(), FxHashSet::default());
        let mut headers = dwarf.debug_aranges.headers();
        while let Some(header) = headers.next()? {
            let (unit, mut entries) = (header.debug_info_offset(), header.entries());
            listed.insert(unit);
            while let Some(entry) = entries.next()? {
                // The linker puts the functions that it drops at 0.
                let gimli::Range { begin, end } = entry.range();
                ranges.extend((0 < begin && begin < end).then_some((begin..end, unit)));
            }
        }
        ranges.sort_unstable_by_key(|(range, _)| (range.start, range.end));
        let (mut units, mut is_complete) = (dwarf.units(), true);
        while let Some(unit) = units.next()? {
            is_complete &= unit.debug_info_offset().is_some_and(|at| listed.contains(&at));
        }
        Ok(Self { ranges, is_complete })
    }

    /// `None` if nothing describes the address.
    pub fn scope(&self, address: u64) -> Option<Scope> {
        let after = self.ranges.partition_point(|(range, _)| range.start <= address);
        match self.ranges[..after].last().filter(|(range, _)| range.contains(&address)) {
            Some(&(_, unit)) => Some(Scope::Unit(unit)),
            None => (!self.is_complete).then_some(Scope::All),
        }
    }
}

/// A unit's bytes, if they can be read alone. After LTO or `dwz`, units refer to one another.
pub fn alone<'a>(
    dwarf: &gimli::Dwarf<Reader<'a>>,
    at: DebugInfoOffset,
) -> gimli::Result<Option<Reader<'a>>> {
    let header = dwarf.debug_info.header_from_offset(at)?;
    let abbreviations = dwarf.abbreviations(&header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let attributes = entries.read_abbreviation()?.map_or(&[][..], |entry| entry.attributes());
        if attributes.iter().any(|attribute| attribute.form() == gimli::DW_FORM_ref_addr) {
            return Ok(None);
        }
        entries.skip_attributes(attributes)?;
    }
    let mut rest = *dwarf.debug_info.reader();
    rest.skip(at.0)?;
    rest.split(header.length_including_self()).map(Some)
}
