//! A loaded module: its metadata and its image.

use std::rc::Rc;

use rustc_hash::FxHashSet;
use stackbraid_cache::Cache;
use stackbraid_profile::Module;
use stackbraid_snapshot::Address;

use super::Witness;
use crate::format::metadata::Metadata;
use crate::format::pe::Headers;

/// A PE image in the target's memory.
pub struct Image {
    pub base: Address,
    /// Its sections lie at their addresses, and not as they do in the file.
    pub is_mapped: bool,
    pub headers: Headers,
}

impl Image {
    pub fn address(&self, rva: u32) -> Option<Address> {
        Some(self.base + if self.is_mapped { rva } else { self.headers.file_offset(rva)? }.into())
    }
}

pub struct Assembly {
    /// Its `Module`.
    pub address: Address,
    pub module: Rc<Module>,
    pub metadata: Metadata,
    /// `None` if it was built at run time.
    pub image: Option<Image>,
    pub witness: Witness,
    pub lazy: Lazy,
}

/// What is read when it is first needed.
pub struct Lazy {
    pub pdb: Cache<(), Option<Rc<Metadata>>>,
    pub documents: Cache<u32, Option<Rc<str>>>,
    pub names: Cache<u32, Option<Rc<str>>>,
    /// For each `MemberRef`, its method's row in the assembly that defines it.
    pub members: Cache<u32, Option<u32>>,
    /// The names of the methods that it makes delegates of.
    pub pointed_to: Cache<(), Rc<FxHashSet<Box<str>>>>,
}

impl Default for Lazy {
    fn default() -> Self {
        let length = |text: &Option<Rc<str>>| text.as_deref().map_or(0, str::len);
        Self {
            pdb: Cache::new(".NET PDBs", |pdb| pdb.as_deref().map_or(0, Metadata::weight)),
            documents: Cache::new(".NET paths", length),
            names: Cache::new(".NET names", length),
            members: Cache::new(".NET references", |_| 0),
            pointed_to: Cache::new(".NET delegates", |names| 64 * names.len()),
        }
    }
}
