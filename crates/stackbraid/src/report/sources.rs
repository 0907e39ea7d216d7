//! Opening the source files that a recording names, with the rights of whoever named them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stackbraid_recorder::{Process, Root};

#[derive(Default)]
pub struct Sources {
    /// Each of them must grant a file.
    roots: Vec<Root>,
    /// The users and groups that have a root already.
    owners: BTreeSet<(u32, u32)>,
    /// Where relative paths begin.
    directory: PathBuf,
}

impl Sources {
    /// The files as a running process sees them. They stay within reach after it has exited.
    pub fn of_process(pid: u32) -> Self {
        let process = Process(pid);
        let [root, directory] = ["root", "cwd"]
            .map(|link| fs::read_link(format!("/proc/{pid}/{link}")).unwrap_or_default());
        let directory = directory.strip_prefix(root).unwrap_or(&directory).to_owned();
        Self { roots: vec![Root::of(process)], directory, ..Self::default() }
    }

    /// Our own files. None is granted until an owner is given.
    pub fn here() -> Self {
        Self { directory: std::env::current_dir().unwrap_or_default(), ..Self::default() }
    }

    /// Grants only what this recording's owner may read, too.
    pub fn limit_to_owner(&mut self, recording: &File) -> io::Result<()> {
        let status = recording.metadata()?;
        if self.owners.insert((status.uid(), status.gid())) {
            self.roots.push(Root::of_owner(recording)?);
        }
        Ok(())
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        let path = self.directory.join(path);
        let none = Err(io::ErrorKind::NotFound.into());
        self.roots.iter().try_fold(none, |_, root| root.open(&path).map(Ok))?
    }
}
