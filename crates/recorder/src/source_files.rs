//! Finding out which version of each source file ran, so that a report quotes no other.
//!
//! A runtime does not keep the text that it compiled. So the file on disk counts as that text only
//! if it has not changed since before it can have been read.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::time::SystemTime;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_process::{Process, Root};
use stackbraid_profile::{Checksum, Frame, Kind, SourceFile, changed_unix_ns, read_source};

/// A program's further files get no checksum.
const MAX_FILES: usize = 20_000;
/// Nor do any once this much has been read.
const MAX_READ_BYTES: u64 = 256 << 20;

const RECENT: usize = 2048;

/// By when a file's text was read.
pub enum Deadline {
    /// Ruby can have loaded it at any time since its program began, since the Unix epoch.
    ProgramStart(u64),
    /// It was compiled into a library that was written at this time.
    Build(SystemTime),
    /// It was compiled into the assembly at this path.
    BuildOf(String),
}

/// A file to be examined. Its real path, or else its path, is absolute.
pub struct Named {
    pub path: String,
    pub real_path: Option<String>,
    pub deadline: Deadline,
}

/// Files to be examined, and the root that they are in.
pub type FileRequest = (Root, Vec<Named>);

/// The files that one program's Ruby or .NET frames have named.
#[derive(Default)]
pub struct NamedFiles {
    seen: FxHashSet<(Rc<str>, Option<Rc<str>>)>,
    recent: Vec<Option<Rc<Frame>>>,
    /// A frame of each file that has not yet been handed on.
    new: Vec<Rc<Frame>>,
    start_unix_ns: Option<u64>,
    /// Kept for the files that are named just before the process exits.
    root: Option<Root>,
}

impl NamedFiles {
    /// For a program that began this long ago.
    pub fn begun(ago_ns: u64) -> Self {
        let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let start_unix_ns = unix_ns.checked_sub(ago_ns);
        Self { start_unix_ns, ..Self::default() }
    }

    pub fn forked(&self) -> Self {
        Self { seen: self.seen.clone(), start_unix_ns: self.start_unix_ns, ..Self::default() }
    }

    pub fn note(&mut self, stack: &[Rc<Frame>]) {
        self.recent.resize(RECENT, None);
        for frame in stack {
            // Hashing a path takes long, so frames that were noted lately are passed over.
            let place = &mut self.recent[Rc::as_ptr(frame).addr() / size_of::<Frame>() % RECENT];
            if place.as_ref().is_some_and(|recent| Rc::ptr_eq(recent, frame)) {
                continue;
            }
            *place = Some(Rc::clone(frame));
            // `eval` can make up names without end, and a relative one leads to no file.
            if let Some(file) = &frame.file
                && frame.real_path.as_ref().unwrap_or(file).starts_with('/')
                && self.seen.len() < MAX_FILES
                && self.seen.insert((Rc::clone(file), frame.real_path.clone()))
            {
                self.new.push(Rc::clone(frame));
            }
        }
    }

    /// Those that are new since the last call, and the root that they are in.
    pub fn take(&mut self, process: Process) -> Option<FileRequest> {
        if self.new.is_empty() {
            return None;
        }
        let root = Root::of(process);
        if process.stack_start().is_some() {
            self.root = Some(root);
        }
        self.start_unix_ns = self.start_unix_ns.or_else(|| process.program_start_unix_ns());
        let frames = std::mem::take(&mut self.new);
        let named = frames.iter().filter_map(|frame| {
            let deadline = match (frame.kind, &frame.code) {
                (Kind::Dotnet, Some(at)) => Deadline::BuildOf(at.module.path.clone()),
                _ => Deadline::ProgramStart(self.start_unix_ns?),
            };
            let real_path = frame.real_path.as_deref().map(str::to_owned);
            Some(Named { path: frame.file.as_deref()?.to_owned(), real_path, deadline })
        });
        Some((self.root.clone()?, named.collect()))
    }
}

/// Reads the files. That can block, so it belongs on a thread that does not sample.
#[derive(Default)]
pub struct Examiner {
    /// By device, inode and ctime, since many programs run the same files.
    checksums: FxHashMap<(u64, u64, u64), Checksum>,
    told: FxHashSet<SourceFile>,
    read_bytes: u64,
}

impl Examiner {
    /// `None` if the recording has been told the same before.
    pub fn examine(&mut self, root: &Root, named: Named) -> Option<SourceFile> {
        if self.told.len().max(self.checksums.len()) > MAX_FILES {
            (self.told, self.checksums) = Default::default();
        }
        let checksum = self.checksum(root, &named).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => "there was no such file where the program ran".into(),
            _ => error.to_string(),
        });
        let file = SourceFile { path: named.path, real_path: named.real_path, checksum };
        self.told.insert(file.clone()).then_some(file)
    }

    fn checksum(&mut self, root: &Root, named: &Named) -> io::Result<Checksum> {
        let file = root.open(Path::new(named.real_path.as_ref().unwrap_or(&named.path)))?;
        let status = file.metadata()?;
        let key = (status.dev(), status.ino(), changed_unix_ns(&file)?);
        let checksum = match self.checksums.get(&key) {
            Some(checksum) => *checksum,
            None if self.read_bytes > MAX_READ_BYTES => {
                return Err(io::Error::other("the program has too much source to be checked"));
            }
            None => {
                self.read_bytes += status.len().min(stackbraid_profile::MAX_SOURCE_BYTES);
                let bytes = read_source(Path::new(&named.path), &file)?;
                *self.checksums.entry(key).or_insert(Checksum::of(&bytes))
            }
        };
        // After the reading, so that a write during it counts.
        check_age(&file, &named.deadline, root).map(|()| checksum)
    }
}

fn check_age(file: &File, deadline: &Deadline, root: &Root) -> io::Result<()> {
    let built = match deadline {
        Deadline::ProgramStart(unix_ns) if changed_unix_ns(file)? > *unix_ns => {
            return Err(io::Error::other(
                "it changed after the program began, so another version may have run",
            ));
        }
        Deadline::ProgramStart(_) => return Ok(()),
        Deadline::Build(time) => *time,
        Deadline::BuildOf(path) => root.open(Path::new(path))?.metadata()?.modified()?,
    };
    // Installing copies the source and the binary in any order, so only the mtimes can be compared.
    if file.metadata()?.modified()? > built {
        return Err(io::Error::other("it changed after it was compiled"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_lead_to_no_file_are_not_remembered() {
        let frame = |file: &str, real_path: Option<&str>| {
            let (file, real_path) = (Some(file.into()), real_path.map(Rc::from));
            Rc::new(Frame { file, real_path, ..Frame::new(Kind::Ruby, "work") })
        };
        let mut files = NamedFiles::default();
        files.note(&[frame("/app/a.rb", None), frame("b.rb", Some("/app/b.rb"))]);
        (0..100).for_each(|number| files.note(&[frame(&format!("eval_{number}.rb"), None)]));
        assert_eq!((files.seen.len(), files.new.len()), (2, 2));
    }
}
