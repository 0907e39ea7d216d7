//! Reading DWARF.

use std::collections::hash_map::Entry;
use std::io;

use gimli::{AttributeValue, DwarfSections, SectionId, UnitRef, UnitSectionOffset};
use rustc_hash::FxHashMap;
use stackbraid_profile::{Source, SourceFrame, Spot};

use super::file::DebugFile;
use super::reader::{Meter, Reader};
use super::types::Types;
use super::units::{self, Scope, UnitIndex};
use super::unpack::{self, BUDGET};
use crate::demangle::{LONGEST_NAME, source_name};

const LONGEST_JUMP: u64 = 7;
/// The most frames at one address.
const MAX_INLINED: usize = 1000;
/// The tables of one file come from reading four times its sections, or from within these bounds.
const MAY_READ: std::ops::Range<usize> = 1 << 20..64 << 20;
const TABLE_BYTES_PER_BYTE_READ: usize = 8;

/// A tail call, as the compiler recorded it.
enum TailCall {
    /// clang gives the jump's address.
    At(u64),
    /// GCC gives the address behind it.
    Before(u64),
}

struct Sections {
    own: DwarfSections<Vec<u8>>,
    shared: Option<DwarfSections<Vec<u8>>>,
    size: usize,
    meter: Meter,
}

/// `None` for a unit that is damaged or needs others. All are then opened together.
type Units<'a> = FxHashMap<Scope, Option<Opened<'a>>>;

self_cell::self_cell!(
    /// Units borrow from the sections, since moving those into an `Rc` would take a second copy.
    struct Parsed {
        owner: Sections,
        #[not_covariant]
        dependent: Units,
    }
);

pub struct Dwarf {
    index: UnitIndex,
    parsed: Parsed,
}

struct Opened<'a> {
    context: addr2line::Context<Reader<'a>>,
    tail_calls: FxHashMap<UnitSectionOffset, Vec<TailCall>>,
}

impl Dwarf {
    /// `shared` is the file into which `dwz` has moved what several files have in common.
    pub fn load(file: &DebugFile, shared: Option<&DebugFile>) -> io::Result<Self> {
        let mut size = 0;
        let own = load_sections(file, &mut size)?;
        let shared = shared.map(|file| load_sections(file, &mut size)).transpose()?;
        let size = size as usize;
        let meter =
            Meter { limit: (4 * size).clamp(MAY_READ.start, MAY_READ.end), ..Meter::default() };
        let sections = Sections { own, shared, size, meter };
        let index = UnitIndex::read(&sections.dwarf()).map_err(damaged)?;
        sections.meter.read.set(0);
        Ok(Self { index, parsed: Parsed::new(sections, |_| Units::default()) })
    }

    /// Roughly the bytes of its sections and of the tables that have been built from them.
    pub fn weight(&self) -> usize {
        let sections = self.parsed.borrow_owner();
        sections.size + TABLE_BYTES_PER_BYTE_READ * sections.meter.read.get()
    }

    pub fn types(&self, structs: &[&str]) -> io::Result<Types> {
        Types::read(&self.parsed.borrow_owner().dwarf(), structs)
    }

    /// Fails with `FileTooLarge` if the tables for this one address would be too large.
    pub fn source(&mut self, offset: u64, spot: Spot) -> io::Result<Source> {
        for _ in 0..2 {
            let source = self.look_up(offset, spot);
            if !self.parsed.borrow_owner().meter.is_spent() {
                return source.map_err(damaged);
            }
            self.parsed.with_dependent_mut(|sections, units| {
                units.clear();
                sections.meter.read.set(0);
            });
        }
        Err(io::ErrorKind::FileTooLarge.into())
    }

    fn look_up(&mut self, offset: u64, spot: Spot) -> gimli::Result<Source> {
        let Some(narrowest) = self.index.scope(offset) else { return Ok(Source::default()) };
        self.parsed.with_dependent_mut(|sections, units| {
            for scope in [narrowest, Scope::All] {
                let unit = match units.entry(scope) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        // What fails is not tried again.
                        let unit = new.insert(None);
                        *unit = sections.open(scope)?;
                        unit
                    }
                };
                if let Some(opened) = unit {
                    return opened.source(offset, spot);
                }
            }
            Ok(Source::default())
        })
    }
}

impl Sections {
    fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.own.borrow_with_sup(self.shared.as_ref(), |bytes| Reader::new(bytes, &self.meter))
    }

    fn open(&self, scope: Scope) -> gimli::Result<Option<Opened<'_>>> {
        let mut dwarf = self.dwarf();
        if let Scope::Unit(at) = scope {
            let Some(unit) = units::alone(&dwarf, at)? else { return Ok(None) };
            (dwarf.debug_info, dwarf.debug_aranges) =
                (unit.into(), Reader::new(&[], &self.meter).into());
        }
        // After `dwz`, many units have the same abbreviations.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let context = addr2line::Context::from_dwarf(dwarf)?;
        Ok(Some(Opened { context, tail_calls: FxHashMap::default() }))
    }
}

/// Adds their bytes to `size`.
fn load_sections(file: &DebugFile, size: &mut u64) -> io::Result<DwarfSections<Vec<u8>>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let mut left = file.elf.file.allowance().min(BUDGET - *size);
    DwarfSections::load(|id| {
        let bytes = match id {
            DebugLoc | DebugLocLists | DebugMacinfo | DebugMacro | DebugTypes | DebugNames => {
                Vec::new()
            }
            _ => unpack::section(&file.elf, id.name(), left)?,
        };
        left -= bytes.len() as u64;
        *size += bytes.len() as u64;
        Ok(bytes)
    })
}

fn damaged(error: gimli::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

impl Opened<'_> {
    fn source(&mut self, offset: u64, spot: Spot) -> gimli::Result<Source> {
        let mut source = Source::default();
        let mut frames = self.context.find_frames(offset).skip_all_loads()?;
        while let Some(frame) = frames.next()? {
            if source.frames.len() == MAX_INLINED {
                return Err(gimli::Error::TooManyIterations);
            }
            let name =
                frame.function.and_then(|function| Some(source_name(&function.raw_name().ok()?)));
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let file = file.filter(|path| path.len() <= LONGEST_NAME).map(str::to_owned);
            source
                .frames
                .insert(0, SourceFrame { name, file, line: line.filter(|&line| line > 0) });
        }
        match spot {
            Spot::Instruction => {}
            // Where in the function it was is not known, so neither is its line nor what was inlined.
            Spot::Function => {
                source.frames.truncate(1);
                source.frames.iter_mut().for_each(|frame| frame.line = None);
            }
            Spot::Jump => {
                if let Some(unit) = self.context.find_dwarf_and_unit(offset).skip_all_loads() {
                    let calls = match self.tail_calls.entry(unit.header.offset()) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => new.insert(tail_calls(unit)?),
                    };
                    source.tail_call = calls.iter().any(|call| match *call {
                        TailCall::At(start) => offset.wrapping_sub(start) < LONGEST_JUMP,
                        TailCall::Before(end) => end == offset + 1,
                    });
                }
            }
        }
        Ok(source)
    }
}

fn tail_calls(unit: UnitRef<'_, Reader<'_>>) -> gimli::Result<Vec<TailCall>> {
    let (mut calls, mut entries) = (Vec::new(), unit.entries());
    while let Some(entry) = entries.next_dfs()? {
        let is_tail = |name| matches!(entry.attr_value(name), Some(AttributeValue::Flag(true)));
        if is_tail(gimli::DW_AT_call_tail_call) || is_tail(gimli::DW_AT_GNU_tail_call) {
            let address = |name| unit.attr_address(entry.attr_value(name)?).ok().flatten();
            let behind =
                || address(gimli::DW_AT_call_return_pc).or_else(|| address(gimli::DW_AT_low_pc));
            calls.extend(
                address(gimli::DW_AT_call_pc)
                    .map(TailCall::At)
                    .or_else(|| behind().map(TailCall::Before)),
            );
        }
    }
    Ok(calls)
}
