//! Debug information: names for stripped files, source lines, and inlined frames. It can be slow to
//! find and to read, so nothing that takes samples waits for it.

mod debuginfod;
mod dwarf;
mod file;
mod search;
mod units;
mod unpack;
mod warnings;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackbraid_process::Root;
use stackbraid_profile::{Module, Source, SourceFrame, Spot};

use self::dwarf::Dwarf;
use self::file::{DebugFile, DebugPath};
use self::search::Search;
use self::unpack::BUDGET;
use crate::demangle::source_name;
use crate::elf::{Elf, LARGEST_READ};
use crate::table::{Functions, SymbolTable};

/// Fedora and others keep a compressed file of symbols inside a stripped one.
const MINI_DEBUG_INFO: &str = ".gnu_debugdata";

/// A module's own file, where we have it.
#[derive(Debug)]
pub struct Origin {
    /// The file.
    pub elf: Arc<Elf>,
    /// Where the paths in it lead.
    pub root: Root,
}

impl Origin {
    /// When the file was last written.
    pub fn modified(&self) -> std::io::Result<std::time::SystemTime> {
        self.elf.file.file().metadata()?.modified()
    }
}

#[derive(Default)]
struct Loaded {
    dwarf: Option<(Dwarf, String)>,
    functions: Option<Functions>,
}

/// Finds and reads debug information, once for each module.
pub struct DebugInfo {
    search: Search,
    modules: FxHashMap<Module, Loaded>,
    /// How many more bytes may be loaded.
    budget: u64,
}

impl DebugInfo {
    /// Looks in these directories first, then in the usual places, then asks `DEBUGINFOD_URLS`.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self { search: Search::new(directories), modules: FxHashMap::default(), budget: BUDGET }
    }

    /// What the user has not yet been told.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.search.warnings.take()
    }

    /// Whether anything beyond its own symbols names a module's functions.
    pub fn has_names(&mut self, module: &Module, origin: impl FnOnce() -> Option<Origin>) -> bool {
        if !self.modules.contains_key(module) {
            let loaded = self.load(module, origin());
            self.modules.insert(module.clone(), loaded);
        }
        self.modules[module].dwarf.is_some() || self.modules[module].functions.is_some()
    }

    /// What is known of a spot in a module. `origin` is asked for when the module is new.
    pub fn source(
        &mut self,
        module: &Module,
        offset: u64,
        spot: Spot,
        origin: impl FnOnce() -> Option<Origin>,
    ) -> Option<Source> {
        if !self.has_names(module, origin) {
            return None;
        }
        let loaded = self.modules.get_mut(module)?;
        let mut source =
            match loaded.dwarf.as_mut().map(|(dwarf, path)| (dwarf.source(offset, spot), path)) {
                Some((Ok(source), _)) => source,
                Some((Err(error), path)) => {
                    self.search.warnings.unreadable(path, &dwarf::damaged(error));
                    Source::default()
                }
                None => Source::default(),
            };
        if source.frames.first().is_none_or(|physical| physical.name.is_none())
            && let Some((symbol, _)) =
                loaded.functions.as_ref().and_then(|functions| functions.at(offset))
        {
            source.frames.resize_with(source.frames.len().max(1), SourceFrame::default);
            source.frames[0].name = Some(source_name(&symbol));
        }
        (!source.frames.is_empty()).then_some(source)
    }

    fn load(&mut self, module: &Module, origin: Option<Origin>) -> Loaded {
        let root = origin.as_ref().map(|origin| origin.root.clone()).unwrap_or_default();
        let place = DebugPath::Targets(module.path.clone().into());
        let own = origin.map(|origin| DebugFile::new(origin.elf, place));
        let separate = match &own {
            Some(own) if own.has_dwarf => None,
            own => self.search.debug_file(module, own.as_ref(), &root),
        };
        let functions = match (&separate, &own) {
            (Some(file), _) if file.has_symbols => {
                Some((file, self.functions(&file.elf, LARGEST_READ)))
            }
            (None, Some(file)) if file.elf.section(MINI_DEBUG_INFO).is_some() => {
                Some((file, self.mini_debug_info(&file.elf)))
            }
            _ => None,
        };
        let functions = functions.and_then(|(file, functions)| {
            let path = file.place.path().display();
            functions.inspect_err(|error| self.search.warnings.unreadable(path, error)).ok()
        });
        let dwarf = separate.or(own).filter(|file| file.has_dwarf).and_then(|file| {
            let (shared, path) =
                (self.search.shared_file(&file, &root), file.place.path().display().to_string());
            let loaded = Dwarf::load(&file, shared.as_ref(), &mut self.budget)
                .inspect_err(|error| self.search.warnings.unreadable(&path, error));
            Some((loaded.ok()?, path))
        });
        Loaded { dwarf, functions }
    }

    fn functions(&mut self, elf: &Elf, limit: u64) -> io::Result<Functions> {
        let table = SymbolTable::load(elf, ".symtab", limit.min(self.budget))?;
        self.budget -= table.size();
        Ok(Functions::new(table))
    }

    fn mini_debug_info(&mut self, own: &Elf) -> io::Result<Functions> {
        let limit = own.file.allowance().min(self.budget).min(LARGEST_READ);
        let unpacked = unpack::xz(&unpack::section(own, MINI_DEBUG_INFO, limit)?, limit)?;
        self.functions(&Elf::parse(unpacked)?, limit)
    }
}
