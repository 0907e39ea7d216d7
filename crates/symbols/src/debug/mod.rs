//! Debug information: names for stripped files, source lines, and inlined frames. It can be slow to
//! find and to read, so nothing that takes samples waits for it.

mod debuginfod;
mod dwarf;
mod file;
mod reader;
mod search;
mod types;
mod units;
mod unpack;
mod warnings;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use stackbraid_cache::{Cache, raise_budget};
use stackbraid_process::Root;
use stackbraid_profile::{Module, Source, SourceFrame, Spot};

use self::dwarf::Dwarf;
use self::file::{DebugFile, DebugPath};
use self::search::Search;
pub use self::types::{Member, Types};
use self::unpack::BUDGET;
use self::warnings::Warnings;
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

impl Loaded {
    fn weight(&self) -> usize {
        self.dwarf.as_ref().map_or(0, |(dwarf, _)| dwarf.weight())
            + self.functions.as_ref().map_or(0, Functions::weight)
    }

    fn source(&mut self, offset: u64, spot: Spot, warnings: &mut Warnings) -> Option<Source> {
        let mut source = Source::default();
        if let Some((dwarf, path)) = &mut self.dwarf {
            match dwarf.source(offset, spot) {
                Ok(found) => source = found,
                Err(error) => {
                    warnings.unreadable(path, &error);
                    if error.kind() == io::ErrorKind::FileTooLarge {
                        self.dwarf = None;
                    }
                }
            }
        }
        if source.frames.first().is_none_or(|physical| physical.name.is_none())
            && let Some((symbol, _)) = self.functions.as_ref().and_then(|table| table.at(offset))
        {
            source.frames.resize_with(source.frames.len().max(1), SourceFrame::default);
            source.frames[0].name = Some(source_name(&symbol));
        }
        (!source.frames.is_empty()).then_some(source)
    }
}

/// Finds and reads debug information, and keeps that of the modules which were used last.
pub struct DebugInfo {
    search: Search,
    modules: Cache<Module, Loaded>,
}

impl DebugInfo {
    /// Looks in these directories first, then in the usual places, then asks `DEBUGINFOD_URLS`.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self { search: Search::new(directories), modules: Cache::new("DWARF", Loaded::weight) }
    }

    /// What the user has not yet been told.
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.search.warnings.take()
    }

    /// Whether anything beyond its own symbols names a module's functions.
    pub fn has_names(&mut self, module: &Module, origin: impl FnOnce() -> Option<Origin>) -> bool {
        self.with(module, origin, |loaded, _| loaded.dwarf.is_some() || loaded.functions.is_some())
    }

    /// What is known of a spot in a module. `origin` is asked for when the module must be read.
    pub fn source(
        &mut self,
        module: &Module,
        offset: u64,
        spot: Spot,
        origin: impl FnOnce() -> Option<Origin>,
    ) -> Option<Source> {
        self.with(module, origin, |loaded, warnings| loaded.source(offset, spot, warnings))
    }

    /// A module's enumerators, and the structs with these names. `None` if it has no DWARF.
    pub fn types(mut self, module: &Module, origin: Origin, structs: &[&str]) -> Option<Types> {
        let (dwarf, path) = self.load(module, Some(origin)).dwarf?;
        let types = dwarf.types(structs);
        types
            .inspect_err(|error| tracing::debug!("the types in {path} can't be read: {error}"))
            .ok()
    }

    /// A look-up builds tables, so the module is weighed again after it.
    fn with<R>(
        &mut self,
        module: &Module,
        origin: impl FnOnce() -> Option<Origin>,
        use_it: impl FnOnce(&mut Loaded, &mut Warnings) -> R,
    ) -> R {
        let mut loaded = self.modules.remove(module).unwrap_or_else(|| self.load(module, origin()));
        let result = use_it(&mut loaded, &mut self.search.warnings);
        // Large modules that are used in turn would otherwise be unpacked again and again.
        raise_budget((4 * loaded.weight()).min(BUDGET as usize));
        self.modules.insert(module.clone(), loaded);
        result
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
            (Some(file), _) if file.has_symbols => Some((file, functions(&file.elf, LARGEST_READ))),
            (None, Some(file)) if file.elf.section(MINI_DEBUG_INFO).is_some() => {
                Some((file, mini_debug_info(&file.elf)))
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
            let loaded = Dwarf::load(&file, shared.as_ref())
                .inspect_err(|error| self.search.warnings.unreadable(&path, error));
            Some((loaded.ok()?, path))
        });
        Loaded { dwarf, functions }
    }
}

fn functions(elf: &Elf, limit: u64) -> io::Result<Functions> {
    SymbolTable::load(elf, ".symtab", limit).map(Functions::new)
}

fn mini_debug_info(own: &Elf) -> io::Result<Functions> {
    let limit = own.file.allowance().min(LARGEST_READ);
    let unpacked = unpack::xz(&unpack::section(own, MINI_DEBUG_INFO, limit)?, limit)?;
    functions(&Elf::parse(unpacked)?, limit)
}
