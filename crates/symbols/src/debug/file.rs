//! An ELF file, and what it says about its debug information.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stackbraid_arch::Fields;

use super::unpack;
use crate::elf::Elf;

/// A link holds a path, and a checksum or a build id.
const LONGEST_LINK: u64 = 8192;
const CHECKSUM_CHUNK: u64 = 1 << 16;

/// A path, and whose it is.
#[derive(Clone)]
pub enum DebugPath {
    Ours(PathBuf),
    /// The path is ours, but a debuginfod server chose the paths in the file.
    Downloaded(PathBuf),
    /// It is opened inside the target's root, with the target's rights.
    Targets(PathBuf),
}

impl DebugPath {
    pub fn path(&self) -> &Path {
        let (Self::Ours(path) | Self::Downloaded(path) | Self::Targets(path)) = self;
        path
    }
}

pub struct DebugFile {
    pub elf: Arc<Elf>,
    pub place: DebugPath,
    pub has_dwarf: bool,
    pub has_symbols: bool,
    pub build_id: String,
    /// A separate file's name and checksum.
    pub link: Option<(PathBuf, u32)>,
    /// The shared file's path and build id.
    pub shared: Option<(PathBuf, String)>,
}

impl DebugFile {
    pub fn new(elf: Arc<Elf>, place: DebugPath) -> Self {
        // A path, and the bytes behind its NUL.
        let link = |name| {
            let bytes = unpack::section(&elf, name, LONGEST_LINK).ok()?;
            let path = CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes();
            Some((PathBuf::from(OsStr::from_bytes(path)), bytes[path.len() + 1..].to_vec()))
        };
        Self {
            has_dwarf: elf.section(".debug_info").or(elf.section(".zdebug_info")).is_some(),
            has_symbols: elf.section(".symtab").is_some(),
            build_id: elf.build_id.as_ref().map(|(id, _)| hex::encode(id)).unwrap_or_default(),
            link: link(".gnu_debuglink").and_then(|(path, rest)| {
                let used = path.as_os_str().len() as u64 + 1;
                Some((path, rest.u32_at(used.next_multiple_of(4) - used)?))
            }),
            shared: link(".gnu_debugaltlink").map(|(path, id)| (path, hex::encode(id))),
            elf,
            place,
        }
    }

    /// The checksum of a debug link. The file's length is taken off `budget`.
    pub fn checksum(&self, budget: &mut u64) -> io::Result<u32> {
        let (file, mut hasher) = (&self.elf.file, crc32fast::Hasher::new());
        if file.length() > file.allowance().min(*budget) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        *budget -= file.length();
        for offset in (0..file.length()).step_by(CHECKSUM_CHUNK as usize) {
            let length = CHECKSUM_CHUNK.min(file.length() - offset);
            hasher.update(&file.read(offset, length, CHECKSUM_CHUNK)?);
        }
        Ok(hasher.finalize())
    }
}
