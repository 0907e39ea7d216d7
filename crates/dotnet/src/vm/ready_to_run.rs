//! The tables that a ReadyToRun image has in its file.

use stackbraid_snapshot::{Address, Fields, WORD};

use super::Vm;
use super::references::Member;
use crate::format::metadata::Token;
use crate::format::pe::Span;
use crate::format::{Reader, Table};
use crate::model::{Method, ReadyToRun};

const HEADER_SECTION_COUNT: u64 = 12;
const HEADER_SECTIONS: u64 = 16;
const SECTION_SIZE: usize = 12;
const MAX_SECTIONS: usize = 100;
const IMPORTS_SECTION: u32 = 101;
const DEBUG_INFO_SECTION: u32 = 105;

const IMPORTS_SIZE: usize = 20;
const IMPORTS_SIGNATURES: u64 = 12;
const IMPORT_BY_METHOD_DEF: u8 = 0x14;
const IMPORT_BY_MEMBER_REF: u8 = 0x15;

const ENTRIES_IN_BLOCK: u32 = 16;

impl Vm<'_> {
    fn image_section(self, image: ReadyToRun, kind: u32) -> Option<Span> {
        let count =
            (self.number(image.header + HEADER_SECTION_COUNT, 4)? as usize).min(MAX_SECTIONS);
        let sections = self.memory.up_to(image.header + HEADER_SECTIONS, count * SECTION_SIZE);
        Span::at(sections.chunks(SECTION_SIZE).find(|entry| entry.u32_at(0) == Some(kind))?, 4)
    }

    /// The method that a cell will lead to once it is first used, unless that is a generic one.
    pub(super) fn imported_method(self, image: ReadyToRun, cell: Address) -> Option<Method> {
        let address = |rva: u32| image.base + rva.into();
        let list = self.image_section(image, IMPORTS_SECTION)?;
        let list = self
            .memory
            .up_to(address(list.rva), (list.size as usize).min(MAX_SECTIONS * IMPORTS_SIZE));
        let entry = list.chunks(IMPORTS_SIZE).find_map(|imports| {
            let cells = Span::at(imports, 0)?;
            let offset = Some(cell.above(address(cells.rva)))
                .filter(|&offset| offset < cells.size.into())?;
            Some(address(imports.u32_at(IMPORTS_SIGNATURES)?) + offset / WORD * 4)
        })?;
        let signature = self.memory.up_to(address(self.number(entry, 4)?), 5);
        let table = match *signature.first()? {
            IMPORT_BY_METHOD_DEF => Table::METHOD_DEF,
            IMPORT_BY_MEMBER_REF => Table::MEMBER_REF,
            _ => return None,
        };
        let (assembly, row) = (self.assembly(image.module)?, Reader(&signature[1..]).compressed()?);
        self.resolve(&assembly, &Member::of(&assembly.metadata, Token { table, row })?)
    }

    /// Where the boundaries of the method with this first function lie.
    pub(super) fn precompiled_map(self, image: ReadyToRun, index: u32) -> Option<Address> {
        let array = image.base + self.image_section(image, DEBUG_INFO_SECTION)?.rva.into();
        let entry = self.sparse_array_entry(array, index)?;
        // Methods with equal maps share the first of them.
        match self.packed_number(entry)? {
            (0, next) => Some(next),
            (back, _) => Some(entry - back.into()),
        }
    }

    /// Looks into a `NativeArray`, in which each block of entries is a binary tree.
    fn sparse_array_entry(self, array: Address, index: u32) -> Option<Address> {
        let (header, blocks) =
            self.packed_number(array).filter(|(header, _)| index < header >> 2)?;
        let size = 1 << (header & 3).min(2);
        let block = blocks + u64::from(index / ENTRIES_IN_BLOCK) * size as u64;
        let mut at = blocks + self.number(block, size)?.into();
        for bit in (0..ENTRIES_IN_BLOCK.ilog2()).rev() {
            let (node, next) = self.packed_number(at)?;
            at = match (index >> bit & 1, node & 3) {
                (0, 1 | 3) => next,
                (1, 2 | 3) => at + u64::from(node >> 2),
                (_, 0) if node >> 2 == index % ENTRIES_IN_BLOCK => return Some(next),
                _ => return None,
            };
        }
        Some(at)
    }

    /// A number whose lowest ones count the bytes that follow, and the address after it.
    fn packed_number(self, at: Address) -> Option<(u32, Address)> {
        let bytes = self.memory.up_to(at, 5);
        let size = bytes.first()?.trailing_ones() as usize + 1;
        let value = match size {
            1..=4 => Reader(&bytes).number(size)? >> size,
            _ => Reader::at(&bytes, 1)?.u32()?,
        };
        Some((value, at + size as u64))
    }
}
