//! Reading a loaded module.

use std::rc::Rc;

use stackbraid_profile::Module;
use stackbraid_snapshot::{Address, WORD};

use super::{Vm, VmState};
use crate::format::Table;
use crate::format::metadata::{Field, Metadata};
use crate::format::pe::{self, Headers, Span};
use crate::model::{Assembly, Image, Witness};

/// No metadata, IL or PDB that we read is larger. The largest in .NET's own SDK has 10 MB.
pub(super) const LARGEST: u32 = 128 << 20;
const LONGEST_PATH: usize = 4096;
const CLI_METADATA: usize = 8;
const IS_MAPPED: u32 = 1;
const MAX_MAP_BLOCKS: usize = 64;

impl Vm<'_> {
    /// The assembly of a `Module`; `None` if that can't be read.
    pub(super) fn assembly(self, address: Address) -> Option<Rc<Assembly>> {
        let VmState { assemblies, recent_assemblies, .. } = self.state;
        let in_use = || assemblies.borrow().get(&address)?.upgrade().map(Some);
        if let Some(known) = recent_assemblies.get(&address).or_else(in_use)
            && known.as_ref().is_none_or(|known| self.holds(&known.witness))
        {
            return known;
        }
        let (path, layout) = (self.path_of(address)?, self.layout);
        let parent = self.pointer(address + layout.module_assembly)?;
        let is_collectible = self.number(parent + layout.assembly_is_collectible, 1)? != 0;
        let assembly = self.read_assembly(address, &path, is_collectible).map(Rc::new);
        // A process that has just ended can't be read either.
        if assembly.is_none() && !path.is_empty() && self.pointer(address).is_some() {
            self.warn(format!(
                "the metadata of {path} is damaged or missing, so its methods are gaps"
            ));
        }
        if assembly.is_some() || !is_collectible && !path.is_empty() {
            recent_assemblies.insert(address, assembly.clone());
            let mut known = assemblies.borrow_mut();
            known.retain(|_, known| known.strong_count() > 0);
            known.extend(assembly.as_ref().map(|assembly| (address, Rc::downgrade(assembly))));
        }
        assembly
    }

    /// Empty for a module that has no file.
    fn path_of(self, module: Address) -> Option<String> {
        let text = self
            .memory
            .up_to(self.memory.pointer(module + self.layout.module_path)?, 2 * LONGEST_PATH);
        let units = text.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit));
        Some(String::from_utf16_lossy(&units.take_while(|&unit| unit != 0).collect::<Vec<_>>()))
    }

    fn read_assembly(self, address: Address, path: &str, is_collectible: bool) -> Option<Assembly> {
        let (layout, mut witness) = (self.layout, Witness::default());
        let (image, start, size) = match self.pointer(address + layout.module_emitted) {
            Some(emitted) => {
                // The runtime writes the metadata anew as types are added.
                witness.add(self.memory, address + layout.module_emitted, WORD)?;
                witness.add(self.memory, emitted + layout.emitted_size, 4)?;
                (
                    None,
                    emitted + layout.emitted_data,
                    self.number(emitted + layout.emitted_size, 4)?,
                )
            }
            None => {
                let image = self.image_of(address)?;
                let span = Span::at(
                    &self.in_image(&image, Span { size: 16, ..image.headers.cli })?,
                    CLI_METADATA,
                )?;
                let start = image.address(span.rva)?;
                (Some(image), start, span.size)
            }
        };
        let metadata = Metadata::parse(self.bounded(start, size)?)?;
        // The file behind a core's mapping may have been replaced.
        let mapped_methods =
            self.memory.word(address + layout.module_methods + layout.map_count)? as u32;
        if image.is_some() && mapped_methods != metadata.rows(Table::METHOD_DEF) + 1 {
            return None;
        }
        if is_collectible {
            let (at, id) = metadata.build_id()?;
            witness.add(self.memory, address + layout.module_file, WORD)?;
            witness.add(self.memory, start + at as u64, id.len() as u64)?;
        }
        let path = if path.is_empty() { metadata.text(Field::MODULE_NAME, 1)? } else { path };
        let module = Rc::new(Module { path: path.to_owned(), build_id: String::new() });
        Some(Assembly { address, module, metadata, image, witness, lazy: Default::default() })
    }

    fn image_of(self, module: Address) -> Option<Image> {
        let layout = self.layout;
        let links = [layout.module_file, layout.file_image, layout.file_loaded];
        let loaded = links.into_iter().try_fold(module, |at, offset| self.pointer(at + offset))?;
        let base = self.pointer(loaded + layout.loaded_base)?;
        let is_mapped = self.number(loaded + layout.loaded_flags, 4)? & IS_MAPPED != 0;
        Some(Image {
            base,
            is_mapped,
            headers: Headers::parse(&self.memory.up_to(base, pe::HEADERS as usize))?,
        })
    }

    pub(super) fn in_image(self, image: &Image, span: Span) -> Option<Vec<u8>> {
        self.bounded(image.address(span.rva)?, span.size)
    }

    fn bounded(self, start: Address, size: u32) -> Option<Vec<u8>> {
        // The last byte is tried first, so that an absurd size costs nothing.
        self.number(start + size.checked_sub(1).filter(|&last| last < LARGEST)?.into(), 1)?;
        self.memory.bytes(start, size.into())
    }

    /// The type that the runtime has resolved a `TypeRef` to: its assembly and its row there.
    pub(super) fn referenced_type(
        self,
        from: &Assembly,
        mut row: u32,
    ) -> Option<(Rc<Assembly>, u32)> {
        let (layout, mut block) = (self.layout, from.address + self.layout.module_type_refs);
        let flags = self.memory.word(block + layout.map_flags)?;
        for _ in 0..MAX_MAP_BLOCKS {
            let Some(later) = row.checked_sub(self.number(block + layout.map_count, 4)?) else {
                let entry = self
                    .memory
                    .word(self.pointer(block + layout.map_data)? + u64::from(row) * WORD)?;
                let table = Address(entry & !flags).non_null()?;
                let assembly = self.assembly(self.pointer(table + layout.type_module)?)?;
                return Some((assembly, self.number(table + layout.type_token, 4)? >> 8));
            };
            (row, block) = (later, self.pointer(block + layout.map_next)?);
        }
        None
    }
}
