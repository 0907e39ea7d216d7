//! Writing results without ever leaving an older file half overwritten.

mod place;

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{AtFlags, OFlags, renameat, unlinkat};

use self::place::{Place, is_ours};
use crate::sudo::Caller;

/// A file that is being written, which only its owner can read. If it replaces one that has
/// contents, it does so only when it is complete; until then it is `NAME.….part` beside it.
/// If this is dropped, a file that it created is removed.
pub struct OutputFile {
    pub file: File,
    path: PathBuf,
    place: Place,
    created: Option<OsString>,
}

impl OutputFile {
    /// `grows_in_place` lets a new file be read while it grows, and after we are killed.
    pub fn create(path: &Path, grows_in_place: bool) -> io::Result<Self> {
        let place = Place::of(path)?;
        let is_blank =
            |file: &Metadata| file.len() == 0 && file.nlink() == 1 && is_ours(file.uid());
        let (file, created) = match &place.existing {
            Some(old)
                if place.is_descriptor || !old.is_file() || grows_in_place && is_blank(old) =>
            {
                let file = place.open(&place.name, OFlags::empty())?;
                if identity(&file.metadata()?) != identity(old) {
                    return Err(io::Error::other("it was replaced while it was being opened"));
                }
                (file, None)
            }
            existing => {
                let mut name = place.name.clone();
                if existing.is_some() || !grows_in_place {
                    name.push(format!(".{:08x}.part", fastrand::u32(..)));
                }
                (place.open(&name, OFlags::CREATE | OFlags::EXCL)?, Some(name))
            }
        };
        if !place.is_descriptor && file.metadata()?.is_file() {
            make_private(&file);
        }
        Ok(Self { file, path: path.to_owned(), place, created })
    }

    /// Puts the file in its place.
    pub fn complete(mut self) -> io::Result<()> {
        let Place { directory, name, .. } = &self.place;
        if let Some(temporary) = self.created.as_ref().filter(|created| *created != name) {
            self.file.sync_all()?;
            renameat(directory, temporary, directory, name)?;
        }
        self.created = None;
        Ok(())
    }

    /// Keeps what was written before a failure, beside any older file, and says where it is.
    pub fn abandon(mut self) -> PathBuf {
        let path = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        self.created.take().map_or(path.clone(), |name| path.with_file_name(name))
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if let Some(name) = &self.created {
            let _ = unlinkat(&self.place.directory, name, AtFlags::empty());
        }
    }
}

/// Results hold paths and source text. Some file systems have neither owners nor modes.
fn make_private(file: &File) {
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    if let Some(caller) = Caller::find() {
        let _ = fchown(file, Some(caller.uid.as_raw()), Some(caller.gid.as_raw()));
    }
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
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
    let identity = |path| fs::metadata(path).ok().as_ref().map(identity);
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
