//! Which of the runtime's ranges of code holds an address.

use stackbraid_snapshot::{Address, WORD};

use super::Vm;
use crate::model::{Contents, Section};

/// The map has this many levels, each indexed by a byte of the address.
const LEVELS: u64 = 5;
const BITS_BELOW_LEVELS: u64 = 17;
const MAX_FRAGMENTS: usize = 64;

const IS_COLLECTIBLE: u32 = 1;
const IS_CODE_HEAP: u32 = 2;
const HOLDS_STUBS: u32 = 4;

impl Vm<'_> {
    pub(super) fn section_at(self, address: Address) -> Option<Section> {
        let mut known = self.state.sections.borrow_mut();
        let index = known.partition_point(|section| section.range.end <= address);
        if let Some(section) = known.get(index).filter(|section| section.range.contains(&address)) {
            return Some(section.clone());
        }
        let section = self.read_section(self.find_section(address)?)?;
        let section = section.range.contains(&address).then_some(section)?;
        if !section.is_collectible {
            known.insert(index, section.clone());
        }
        Some(section)
    }

    fn find_section(self, address: Address) -> Option<Address> {
        let layout = self.layout;
        // A link's lowest bit is a flag.
        let link = |at| Address(self.memory.word(at)? & !1).non_null();
        let index = |level| address.0 >> (BITS_BELOW_LEVELS + 8 * level) & 0xff;
        let top = layout.code_map + layout.code_map_top;
        let first =
            (0..LEVELS).rev().try_fold(top, |table, level| link(table + index(level) * WORD));
        let holds = |&fragment: &Address| {
            let start = self.pointer(fragment + layout.fragment_start);
            start
                .zip(self.pointer(fragment + layout.fragment_end))
                .is_some_and(|(start, end)| (start..end).contains(&address))
        };
        let fragments =
            std::iter::successors(first, |&fragment| link(fragment + layout.fragment_next));
        self.pointer(fragments.take(MAX_FRAGMENTS).find(holds)? + layout.fragment_section)
    }

    fn read_section(self, section: Address) -> Option<Section> {
        let layout = self.layout;
        let flags = self.number(section + layout.section_flags, 4)?;
        let contents = match flags & (IS_CODE_HEAP | HOLDS_STUBS) {
            0 => Contents::Precompiled(self.pointer(section + layout.section_module)?),
            IS_CODE_HEAP => Contents::Jitted(self.pointer(section + layout.section_heap)?),
            _ => Contents::Stubs,
        };
        Some(Section {
            range: self.pointer(section + layout.section_start)?
                ..self.pointer(section + layout.section_end)?,
            contents,
            is_collectible: flags & IS_COLLECTIBLE != 0,
        })
    }
}
