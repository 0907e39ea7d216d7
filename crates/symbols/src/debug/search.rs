//! Finding the file that has a module's debug information. A file is used only if its build id or
//! its checksum proves that it belongs to the module.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackbraid_process::{Root, open_regular};
use stackbraid_profile::Module;

use super::debuginfod::Debuginfod;
use super::file::{DebugFile, DebugPath};
use super::warnings::Warnings;
use crate::elf::{Elf, ElfError};

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";
/// A directory that the user names is searched for files of any name, up to this many.
const MAX_INDEXED_FILES: usize = 20_000;
/// The most bytes that are read for checksums, of all files together.
const CHECKSUM_BUDGET: u64 = 2 << 30;

/// What shows that a file is the right one.
#[derive(Clone, Copy)]
enum Proof<'a> {
    BuildId(&'a str),
    Checksum(u32),
}

pub struct Search {
    directories: Vec<PathBuf>,
    /// The files in those directories that have debug information, by build id.
    index: Option<FxHashMap<String, PathBuf>>,
    debuginfod: Debuginfod,
    checksum_budget: u64,
    pub warnings: Warnings,
}

/// The id comes from the target or from a recording, and goes into paths and URLs.
fn is_build_id(text: &str) -> bool {
    (4..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn parse(file: File, place: DebugPath) -> Result<DebugFile, ElfError> {
    match Elf::parse(file)? {
        elf if elf.is_cut_short => Err(ElfError::Malformed),
        elf => Ok(DebugFile::new(Arc::new(elf), place)),
    }
}

/// Whether an error says no more than that a path leads to no file that may be used.
fn is_absent(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    error.raw_os_error().is_none()
        || matches!(error.kind(), NotFound | NotADirectory | PermissionDenied | InvalidFilename)
}

/// The best file for each build id in these directories.
fn index(directories: &[PathBuf], warnings: &mut Warnings) -> FxHashMap<String, PathBuf> {
    let read = |entry: walkdir::Result<walkdir::DirEntry>| {
        let path = entry
            .map_err(|error| error.into_io_error().unwrap_or(ErrorKind::NotFound.into()))?
            .into_path();
        parse(open_regular(&path)?, DebugPath::Ours(path))
    };
    let mut files = Vec::new();
    for entry in directories.iter().flat_map(walkdir::WalkDir::new).take(MAX_INDEXED_FILES) {
        match read(entry) {
            Ok(file) => {
                let worth = (file.has_dwarf, file.has_symbols || file.link.is_none());
                files.push((worth, file.build_id, file.place.path().to_owned()));
            }
            Err(ElfError::Io(error)) if !is_absent(&error) => warnings.failed(&error),
            Err(_) => {}
        }
    }
    // The best file for each id comes last, and stays.
    files.sort();
    files.into_iter().map(|(_, id, path)| (id, path)).collect()
}

impl Search {
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self {
            directories,
            index: None,
            debuginfod: Debuginfod::from_environment(),
            checksum_budget: CHECKSUM_BUDGET,
            warnings: Warnings::default(),
        }
    }

    /// The file at a path where one is expected, if it is the right one.
    fn check(&mut self, place: DebugPath, root: &Root, proof: Proof<'_>) -> Option<DebugFile> {
        let opened = match &place {
            DebugPath::Ours(path) | DebugPath::Downloaded(path) => open_regular(path),
            DebugPath::Targets(path) => root.open(path),
        };
        let checked = opened.map_err(ElfError::Io).and_then(|file| {
            let file = parse(file, place.clone())?;
            let is_right = match proof {
                Proof::BuildId(id) => file.build_id == id,
                Proof::Checksum(sum) => file.checksum(&mut self.checksum_budget)? == sum,
            };
            Ok(is_right.then_some(file))
        });
        let fault = match checked {
            Ok(Some(file)) if file.has_dwarf || file.has_symbols || file.link.is_none() => {
                return Some(file);
            }
            Ok(Some(_)) => return None,
            Ok(None) | Err(ElfError::OtherCpu) => "belongs to another build, and is not used",
            Err(ElfError::Malformed) => "is cut short or is no ELF file, and is not used",
            Err(ElfError::Io(error)) if error.kind() == ErrorKind::FileTooLarge => {
                "is too large to compare by its checksum, and is not used"
            }
            Err(ElfError::Io(error)) => {
                if !is_absent(&error) {
                    self.warnings.failed(&error);
                }
                return None;
            }
        };
        self.warnings.add(place.path().display(), fault);
        None
    }

    fn indexed(&mut self, build_id: &str) -> Option<PathBuf> {
        let index = self.index.get_or_insert_with(|| index(&self.directories, &mut self.warnings));
        index.get(build_id).cloned()
    }

    /// Tries the places that go by build id, then `named`, then debuginfod.
    fn find(&mut self, proof: Proof<'_>, named: Vec<DebugPath>, root: &Root) -> Option<DebugFile> {
        let build_id = match proof {
            Proof::BuildId(id) if is_build_id(id) => Some(id),
            _ => None,
        };
        let mut places = Vec::new();
        if let Some(build_id) = build_id {
            let by_id = format!(".build-id/{}/{}.debug", &build_id[..2], &build_id[2..]);
            let system = Path::new(SYSTEM_DIRECTORY).join(&by_id);
            places.extend(self.indexed(build_id).map(DebugPath::Ours));
            places.extend(self.directories.iter().map(|store| DebugPath::Ours(store.join(&by_id))));
            places.extend([DebugPath::Targets(system.clone()), DebugPath::Ours(system)]);
        }
        let mut symbols_only = None;
        for place in places.into_iter().chain(named) {
            match self.check(place, root, proof) {
                Some(file) if file.has_dwarf => return Some(file),
                Some(file) if file.has_symbols || symbols_only.is_none() => {
                    symbols_only = Some(file)
                }
                _ => {}
            }
        }
        let fetched = build_id.map_or(Ok(None), |id| self.debuginfod.fetch(id));
        let fetched = fetched.inspect_err(|(server, error)| {
            self.warnings.add(server, format_args!("gave no debug information: {error}"))
        });
        fetched
            .ok()
            .flatten()
            .and_then(|path| self.check(DebugPath::Downloaded(path), root, proof))
            .or(symbols_only)
    }

    /// The separate debug file of a module, whose own file we may not have.
    pub fn debug_file(
        &mut self,
        module: &Module,
        own: Option<&DebugFile>,
        root: &Root,
    ) -> Option<DebugFile> {
        let link = own.and_then(|own| own.link.as_ref());
        let (directory, own_name) = (Path::new(&module.path).parent()?, module.file_name());
        let mut named = Vec::new();
        for name in
            link.and_then(|(link, _)| link.file_name()).into_iter().filter(|&name| name != own_name)
        {
            let mirrored = Path::new(SYSTEM_DIRECTORY)
                .join(directory.strip_prefix("/").unwrap_or(directory))
                .join(name);
            let beside = [directory.join(name), directory.join(".debug").join(name)];
            named.extend(beside.map(DebugPath::Targets));
            // A core file may give any path, and so lead out of our directory.
            let stays_inside = mirrored.components().all(|part| part != Component::ParentDir);
            named.push(DebugPath::Targets(mirrored.clone()));
            named.extend(stays_inside.then_some(DebugPath::Ours(mirrored)));
            named.extend(self.directories.iter().map(|store| DebugPath::Ours(store.join(name))));
        }
        let copies =
            |store: &PathBuf| [store.join(format!("{own_name}.debug")), store.join(own_name)];
        named.extend(self.directories.iter().flat_map(copies).map(DebugPath::Ours));
        let proof = match module.build_id.as_str() {
            "" => Proof::Checksum(link?.1),
            id => Proof::BuildId(id),
        };
        self.find(proof, named, root)
    }

    /// The file that `dwz` made for this one and others.
    pub fn shared_file(&mut self, file: &DebugFile, root: &Root) -> Option<DebugFile> {
        let (link, build_id) = file.shared.as_ref()?;
        let path = file.place.path().parent()?.join(link);
        let mut named = vec![DebugPath::Targets(path.clone())];
        named.extend(matches!(file.place, DebugPath::Ours(_)).then_some(DebugPath::Ours(path)));
        let found = self.find(Proof::BuildId(build_id), named, root);
        if found.is_none() {
            self.warnings.add(
                link.display(),
                format_args!(
                    "is missing, and {} needs it for some names",
                    file.place.path().display()
                ),
            );
        }
        found
    }
}
