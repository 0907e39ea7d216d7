//! Which version of a source file ran.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A larger file is not read.
pub const MAX_SOURCE_BYTES: u64 = 4 << 20;
/// `eval` can give its code any path. A report is passed around, so it quotes only source files.
const ENDINGS: [&str; 27] = [
    "rb", "rbw", "ru", "rake", "gemspec", "thor", "erb", "haml", "slim", "builder", "jbuilder",
    "c", "h", "cc", "cpp", "cxx", "hh", "hpp", "inc", "def", "y", "rs", "go", "zig", "cs", "fs",
    "vb",
];

/// A file that frames name, as it was found while recording. It holds none of the file's text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SourceFile {
    /// As the frames have it.
    pub path: String,
    /// Where it is in the target's root, if `path` is relative or leads through a link.
    pub real_path: Option<String>,
    /// That of the text which ran, or why it is not known, as a clause.
    pub checksum: Result<Checksum, String>,
}

/// Tells one version of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Checksum {
    pub(crate) length: u64,
    pub(crate) crc32: u32,
}

impl Checksum {
    /// That of a file's bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len() as u64, crc32: crc32fast::hash(bytes) }
    }
}

/// Reads the file that frames call `path`, if it is one that a report may quote.
pub fn read_source(path: &Path, file: &File) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (file.metadata()?.len(), Vec::new());
    if length > MAX_SOURCE_BYTES {
        return Err(io::Error::other("it is larger than 4 MiB"));
    }
    file.take(length).read_to_end(&mut bytes)?;
    let is_source =
        path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
            || path.file_name().is_some_and(|name| name == "Rakefile" || name == "Gemfile")
            || bytes.starts_with(b"#!");
    if is_source { Ok(bytes) } else { Err(io::Error::other("it does not look like source code")) }
}

/// When a file was last written or replaced, since the Unix epoch. This is its ctime, since `tar`
/// and `rsync` put the mtime back.
pub fn changed_unix_ns(file: &File) -> io::Result<u64> {
    use std::os::unix::fs::MetadataExt;
    let status = file.metadata()?;
    let seconds = u64::try_from(status.ctime()).unwrap_or(0);
    Ok(seconds.saturating_mul(1_000_000_000).saturating_add(status.ctime_nsec() as u64))
}
