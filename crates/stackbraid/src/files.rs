//! Writing results without ever leaving an older file half overwritten.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempPath;

const MODE: u32 = 0o666;

/// A file that is being written. If it replaces one that has contents, it does so only when it
/// is complete; until then it is `NAME.….part` beside it.
pub struct OutputFile {
    pub file: File,
    path: PathBuf,
    temporary: Option<TempPath>,
}

impl OutputFile {
    /// `grows_in_place` lets a new file be read while it grows, and after we are killed.
    pub fn create(path: &Path, grows_in_place: bool) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let is_special = existing.as_ref().is_some_and(|existing| !existing.is_file());
        if is_special
            || grows_in_place && existing.as_ref().is_none_or(|existing| existing.len() == 0)
        {
            let file =
                File::options().write(true).create(true).truncate(false).mode(MODE).open(path)?;
            if existing.is_none() {
                give_to_invoker(&file);
            }
            return Ok(Self { file, path: path.to_owned(), temporary: None });
        }
        // Through a symbolic link, it is the file at the other end that is replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut prefix = path.file_name().unwrap_or_default().to_owned();
        prefix.push(".");
        let permissions =
            existing.map_or(Permissions::from_mode(MODE), |existing| existing.permissions());
        let mut builder = tempfile::Builder::new();
        let open = |path: &Path| {
            File::options().write(true).create_new(true).mode(permissions.mode()).open(path)
        };
        let (file, temporary) = builder
            .prefix(&prefix)
            .suffix(".part")
            .make_in(path.parent().unwrap_or(&path), open)?
            .into_parts();
        give_to_invoker(&file);
        Ok(Self { file, path, temporary: Some(temporary) })
    }

    /// Puts the file in its place.
    pub fn complete(self) -> io::Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        self.file.sync_all()?;
        temporary.persist(&self.path).map_err(|failure| failure.error)
    }

    /// Keeps what was written before a failure, beside any older file, and says where it is.
    pub fn abandon(self) -> Option<PathBuf> {
        self.temporary.map_or(Some(self.path), |temporary| temporary.keep().ok())
    }
}

/// Under `sudo`, results belong to the user who ran it.
fn give_to_invoker(file: &File) {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    if file.metadata().is_ok_and(|status| status.uid() == 0) {
        let _ = std::os::unix::fs::fchown(file, id("SUDO_UID"), id("SUDO_GID"));
    }
}

/// A failure to write, with its cure.
pub fn write_error(path: &Path, error: io::Error) -> anyhow::Error {
    let cure = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "free some space, or choose another place with --output"
        }
        io::ErrorKind::BrokenPipe => return error.into(),
        _ => "choose another place with --output",
    };
    anyhow::anyhow!("can't write {}: {error}; {cure}", path.display())
}

pub fn is_standard_output(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Writes a result to a file, or to standard output if the path is missing or `-`.
pub fn write_result(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out).and_then(|()| out.flush())
    };
    match path.filter(|path| !is_standard_output(path)) {
        None => buffered(&mut io::stdout().lock())
            .map_err(|error| write_error(Path::new("standard output"), error)),
        Some(path) => OutputFile::create(path, false)
            .and_then(|mut output| buffered(&mut output.file).and_then(|()| output.complete()))
            .map_err(|error| write_error(path, error)),
    }
}

/// Whether two paths lead to one file that exists.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|status| (status.dev(), status.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
