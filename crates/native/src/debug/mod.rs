//! Debug information: names for stripped files, source lines, and inlined frames. It can be slow to
//! find and to read, so nothing that takes samples waits for it.

mod debuginfod;
mod dwarf;
mod search;
mod units;

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;

use rustc_hash::FxHashMap;
use stackbraid_process::Root;
use stackbraid_profile::{Module, Source, SourceFrame, Spot};

use self::dwarf::Dwarf;
use self::search::{DebugFile, Place, Search};
use crate::elf::symbols::{Functions, Table, source_name};
use crate::elf::{Elf, LARGEST_READ};

/// A module's own file, where we have it.
#[derive(Debug)]
pub struct Origin {
    /// The file.
    pub file: File,
    /// The root directory of a process that had it loaded.
    pub root: Root,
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
    /// How many more bytes of DWARF may be loaded.
    budget: u64,
}

impl DebugInfo {
    /// Looks in these directories first, then in the usual places, then asks `DEBUGINFOD_URLS`.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self {
            search: Search::new(directories),
            modules: FxHashMap::default(),
            budget: dwarf::BUDGET,
        }
    }

    /// What the user has not yet been told.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.search.warnings)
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
        self.has_names(module, origin).then_some(())?;
        let loaded = self.modules.get_mut(module)?;
        let mut source =
            match loaded.dwarf.as_mut().map(|(dwarf, path)| (dwarf.source(offset, spot), path)) {
                Some((Ok(source), _)) => source,
                Some((Err(error), path)) => {
                    self.search.warn_unreadable(path, &error.into());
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
        let place = Place::Targets(module.path.clone().into());
        let own = origin.and_then(|origin| DebugFile::new(origin.file, place));
        let separate = match &own {
            Some(own) if own.has_dwarf => None,
            own => self.search.debug_file(module, own.as_ref(), &root),
        };
        let functions = match &separate {
            Some(separate) => separate.file.try_clone().ok().and_then(functions),
            None => own.as_ref().and_then(mini_debug_info).and_then(functions),
        };
        let dwarf = separate.or(own).filter(|file| file.has_dwarf).and_then(|file| {
            let (shared, path) =
                (self.search.shared_file(&file, &root), file.place.path().display().to_string());
            let loaded = Dwarf::load(&file, shared.as_ref(), &mut self.budget)
                .inspect_err(|error| self.search.warn_unreadable(&path, error));
            Some((loaded.ok()?, path))
        });
        Loaded { dwarf, functions }
    }
}

fn functions(file: File) -> Option<Functions> {
    Table::load(&Elf::parse(file).ok()?, ".symtab").map(Functions::new)
}

/// Fedora and others keep a compressed file of symbols inside a stripped one.
fn mini_debug_info(own: &DebugFile) -> Option<File> {
    let packed =
        own.section(".gnu_debugdata", LARGEST_READ).ok().filter(|packed| !packed.is_empty())?;
    let mut file = tempfile::tempfile().ok()?;
    let mut unpacked = Bounded(&mut file, LARGEST_READ);
    lzma_rs::xz_decompress(&mut BufReader::new(&packed[..]), &mut unpacked).ok()?;
    Some(file)
}

/// Fails rather than write more than so many bytes.
struct Bounded<W>(W, u64);

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.1 = self.1.checked_sub(bytes.len() as u64).ok_or(std::io::ErrorKind::FileTooLarge)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
