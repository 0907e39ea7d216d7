//! Finding the file that has a module's debug information. A file is used only if its build id or
//! its checksum proves that it belongs to the module.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::{
    CompressedData, CompressedFileRange, CompressionFormat, Object, ObjectSection, ReadCache,
};
use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_process::{Root, open_regular};
use stackbraid_profile::Module;

use super::debuginfod::Debuginfod;
use super::dwarf::DwarfError;

const SYSTEM_DIRECTORY: &str = "/usr/lib/debug";
/// A directory that the user names is searched for files of any name, up to this many.
const MAX_INDEXED_FILES: usize = 20_000;

/// A path, and whose it is.
#[derive(Clone)]
pub enum Place {
    Ours(PathBuf),
    /// It is opened inside the target's root, with the target's rights.
    Targets(PathBuf),
}

impl Place {
    pub fn path(&self) -> &Path {
        let (Self::Ours(path) | Self::Targets(path)) = self;
        path
    }
}

/// An ELF file, and what it says about its debug information.
pub struct DebugFile {
    pub file: File,
    pub place: Place,
    pub has_dwarf: bool,
    has_symbols: bool,
    build_id: String,
    /// A separate file's name and checksum.
    link: Option<(PathBuf, u32)>,
    /// The shared file's path and build id.
    shared: Option<(PathBuf, String)>,
}

impl DebugFile {
    pub fn new(file: File, place: Place) -> Option<Self> {
        let data = ReadCache::new(file.try_clone().ok()?);
        let elf = object::File::parse(&data).ok()?;
        let has =
            |name| elf.section_by_name(name).is_some_and(|section| section.file_range().is_some());
        let name = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
        Some(Self {
            has_dwarf: has(".debug_info"),
            has_symbols: has(".symtab"),
            build_id: elf.build_id().ok().flatten().map(hex::encode).unwrap_or_default(),
            link: elf.gnu_debuglink().ok().flatten().map(|(link, checksum)| (name(link), checksum)),
            shared: elf
                .gnu_debugaltlink()
                .ok()
                .flatten()
                .map(|(link, id)| (name(link), hex::encode(id))),
            file,
            place,
        })
    }

    /// A section's bytes, unpacked, if they are at most `limit`; empty if there is none.
    pub fn section(&self, name: &str, limit: u64) -> Result<Vec<u8>, DwarfError> {
        let headers = ReadCache::new(&self.file);
        let elf = object::File::parse(&headers)?;
        let Some(section) = elf.section_by_name(name) else { return Ok(Vec::new()) };
        let CompressedFileRange { format, offset, compressed_size, uncompressed_size } =
            section.compressed_file_range()?;
        if compressed_size.max(uncompressed_size) > limit {
            return Err(DwarfError::TooLarge);
        }
        let mut data = vec![0; compressed_size as usize];
        self.file.read_exact_at(&mut data, offset)?;
        Ok(match format {
            CompressionFormat::None => data,
            _ => CompressedData { format, data: &data, uncompressed_size }.decompress()?.into(),
        })
    }

    fn checksum(&self) -> io::Result<u32> {
        let (mut file, mut hasher, mut buffer) =
            (&self.file, crc32fast::Hasher::new(), vec![0; 1 << 16]);
        file.rewind()?;
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        Ok(hasher.finalize())
    }
}

pub struct Search {
    directories: Vec<PathBuf>,
    /// The files in those directories that have debug information, by build id.
    index: Option<FxHashMap<String, PathBuf>>,
    debuginfod: Debuginfod,
    reported: FxHashSet<String>,
    pub warnings: Vec<String>,
}

/// The id comes from the target or from a recording, and goes into paths and URLs.
fn is_build_id(text: &str) -> bool {
    (4..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Search {
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self {
            directories,
            index: None,
            debuginfod: Debuginfod::from_environment(),
            reported: FxHashSet::default(),
            warnings: Vec::new(),
        }
    }

    fn warn(&mut self, subject: impl Display, warning: impl Display) {
        if self.reported.insert(subject.to_string()) {
            self.warnings.push(format!("{subject} {warning}"));
        }
    }

    pub fn warn_unreadable(&mut self, path: &str, error: &DwarfError) {
        let fault = if matches!(error, DwarfError::TooLarge) { "too much" } else { "damaged" };
        self.warn(path, format_args!("has {fault} debug information ({error}), so some lines and inlined frames are missing"));
    }

    /// The file at a path where one is expected, if it is the right one.
    fn check(
        &mut self,
        place: Place,
        root: &Root,
        is_right: &dyn Fn(&DebugFile) -> bool,
    ) -> Option<DebugFile> {
        let (file, path) = match &place {
            Place::Ours(path) => (open_regular(path), path),
            Place::Targets(path) => (root.open(path), path),
        };
        match DebugFile::new(file.ok()?, place.clone()) {
            Some(file) if is_right(&file) => {
                return Some(file)
                    .filter(|file| file.has_dwarf || file.has_symbols || file.link.is_none());
            }
            Some(_) => self.warn(path.display(), "belongs to another build, and is not used"),
            None => self.warn(path.display(), "is cut short or is no ELF file, and is not used"),
        }
        None
    }

    fn indexed(&mut self, build_id: &str) -> Option<PathBuf> {
        let index = self.index.get_or_insert_with(|| {
            let entries = self
                .directories
                .iter()
                .flat_map(walkdir::WalkDir::new)
                .flatten()
                .take(MAX_INDEXED_FILES);
            let mut files: Vec<_> = entries
                .filter_map(|entry| {
                    DebugFile::new(open_regular(entry.path()).ok()?, Place::Ours(entry.into_path()))
                })
                .map(|file| {
                    (
                        file.has_dwarf,
                        file.has_symbols || file.link.is_none(),
                        file.build_id,
                        file.place.path().to_owned(),
                    )
                })
                .collect();
            // The best file for each id comes last, and stays.
            files.sort();
            files.into_iter().map(|(_, _, id, path)| (id, path)).collect()
        });
        index.get(build_id).cloned()
    }

    /// Tries the places that go by build id, then `named`, then debuginfod.
    fn find(
        &mut self,
        build_id: &str,
        named: Vec<Place>,
        root: &Root,
        is_right: &dyn Fn(&DebugFile) -> bool,
    ) -> Option<DebugFile> {
        let (has_id, mut places) = (is_build_id(build_id), Vec::new());
        if has_id {
            let by_id = format!(".build-id/{}/{}.debug", &build_id[..2], &build_id[2..]);
            let system = Path::new(SYSTEM_DIRECTORY).join(&by_id);
            places.extend(self.indexed(build_id).map(Place::Ours));
            places.extend(self.directories.iter().map(|store| Place::Ours(store.join(&by_id))));
            places.extend([Place::Targets(system.clone()), Place::Ours(system)]);
        }
        let mut symbols_only = None;
        for place in places.into_iter().chain(named) {
            match self.check(place, root, is_right) {
                Some(file) if file.has_dwarf => return Some(file),
                Some(file) if file.has_symbols || symbols_only.is_none() => {
                    symbols_only = Some(file)
                }
                _ => {}
            }
        }
        let fetched = if has_id { self.debuginfod.fetch(build_id) } else { Ok(None) };
        let fetched = fetched.inspect_err(|(server, error)| {
            self.warn(server, format_args!("gave no debug information: {error}"))
        });
        fetched
            .ok()
            .flatten()
            .and_then(|path| self.check(Place::Ours(path), root, is_right))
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
            named.extend(beside.map(Place::Targets));
            named.extend([Place::Targets(mirrored.clone()), Place::Ours(mirrored)]);
            named.extend(self.directories.iter().map(|store| Place::Ours(store.join(name))));
        }
        let copies =
            |store: &PathBuf| [store.join(format!("{own_name}.debug")), store.join(own_name)];
        named.extend(self.directories.iter().flat_map(copies).map(Place::Ours));
        let is_right = |file: &DebugFile| match link {
            _ if !module.build_id.is_empty() => file.build_id == module.build_id,
            Some(&(_, checksum)) => file.checksum().is_ok_and(|found| found == checksum),
            None => false,
        };
        self.find(&module.build_id, named, root, &is_right)
    }

    /// The file that `dwz` made for this one and others.
    pub fn shared_file(&mut self, file: &DebugFile, root: &Root) -> Option<DebugFile> {
        let (link, build_id) = file.shared.as_ref()?;
        let path = file.place.path().parent()?.join(link);
        let mut named = vec![Place::Targets(path.clone())];
        named.extend(matches!(file.place, Place::Ours(_)).then_some(Place::Ours(path)));
        let found = self.find(build_id, named, root, &|shared| shared.build_id == *build_id);
        if found.is_none() {
            self.warn(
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
