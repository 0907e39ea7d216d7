//! A loaded module: its metadata and its image.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_profile::Module;
use stackbraid_snapshot::{Address, WORD};

use super::Vm;
use super::witness::Witness;
use crate::format::Table;
use crate::format::metadata::{Field, Metadata};
use crate::format::pe::{self, Headers, Span};

/// No metadata, IL or PDB that we read is larger. The largest in .NET's own SDK has 10 MB.
pub(super) const LARGEST: u32 = 128 << 20;
const LONGEST_PATH: usize = 4096;
const CLI_METADATA: usize = 8;
const IS_MAPPED: u32 = 1;
const MAX_MAP_BLOCKS: usize = 64;
/// Past this many, the assemblies that may have been unloaded are dropped.
const KEPT_ASSEMBLIES: usize = 1024;

/// A PE image in the target's memory.
pub(super) struct Image {
    base: Address,
    /// Its sections lie at their addresses, and not as they do in the file.
    is_mapped: bool,
    pub headers: Headers,
}

impl Image {
    pub fn address(&self, rva: u32) -> Option<Address> {
        Some(self.base + if self.is_mapped { rva } else { self.headers.file_offset(rva)? }.into())
    }

    pub fn bytes(&self, vm: Vm<'_>, span: Span) -> Option<Vec<u8>> {
        vm.bounded(self.address(span.rva)?, span.size)
    }
}

pub struct Assembly {
    /// Its `Module`.
    pub(super) address: Address,
    pub(super) module: Rc<Module>,
    pub(super) metadata: Metadata,
    /// `None` if it was built at run time.
    pub(super) image: Option<Image>,
    pub(super) witness: Witness,
    pub(super) lazy: Lazy,
}

/// What is read when it is first needed. The size of the metadata bounds it.
#[derive(Default)]
pub(super) struct Lazy {
    pub pdb: OnceCell<Option<Metadata>>,
    pub documents: RefCell<FxHashMap<u32, Option<Rc<str>>>>,
    pub names: RefCell<FxHashMap<u32, Option<Rc<str>>>>,
    /// For each `MemberRef`, its method's row in the assembly that defines it.
    pub members: RefCell<FxHashMap<u32, Option<u32>>>,
    /// The names of the methods that it makes delegates of.
    pub pointed_to: OnceCell<FxHashSet<Box<str>>>,
}

impl Assembly {
    /// It can't be unloaded, or a cached method refers to it.
    fn is_needed(this: &Rc<Self>) -> bool {
        this.witness.is_empty() || Rc::strong_count(this) > 1
    }
}

impl Vm<'_> {
    /// The assembly of a `Module`; `None` if that can't be read.
    pub(super) fn assembly(self, address: Address) -> Option<Rc<Assembly>> {
        let known = self.state.assemblies.borrow().get(&address).cloned();
        if let Some(known) =
            known.filter(|known| known.as_ref().is_none_or(|known| known.witness.holds(self)))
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
            let mut known = self.state.assemblies.borrow_mut();
            if known.len() >= KEPT_ASSEMBLIES {
                known.retain(|_, known| known.as_ref().is_none_or(Assembly::is_needed));
            }
            known.insert(address, assembly.clone());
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
                witness.add(self, address + layout.module_emitted, WORD)?;
                witness.add(self, emitted + layout.emitted_size, 4)?;
                (
                    None,
                    emitted + layout.emitted_data,
                    self.number(emitted + layout.emitted_size, 4)?,
                )
            }
            None => {
                let image = self.image_of(address)?;
                let span = Span::at(
                    &image.bytes(self, Span { size: 16, ..image.headers.cli })?,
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
            witness.add(self, address + layout.module_file, WORD)?;
            witness.add(self, start + at as u64, id.len() as u64)?;
        }
        let path = if path.is_empty() { metadata.text(Field::MODULE_NAME, 1)? } else { path };
        let module = Rc::new(Module { path: path.to_owned(), build_id: String::new() });
        Some(Assembly { address, module, metadata, image, witness, lazy: Lazy::default() })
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
