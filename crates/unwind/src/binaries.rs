//! Reading each file once, for all the processes that map it with one root and one user.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_process::Root;

use crate::Binary;

/// An open file counts as this many bytes, so that the budget holds no more than 256.
const DESCRIPTOR_WEIGHT: usize = 256 << 10;

/// A file's device, inode, size and time, and the path by which it is known.
type Version = ([u64; 5], String);

/// The files that have been opened.
pub struct Binaries {
    in_use: Vec<(Version, Rc<Binary>)>,
    /// Those that no process maps any more are kept for the next one.
    unused: Cache<Version, Rc<Binary>>,
}

impl Default for Binaries {
    fn default() -> Self {
        let unused =
            Cache::new("unused files", |file: &Rc<Binary>| DESCRIPTOR_WEIGHT + file.weight());
        Self { in_use: Vec::new(), unused }
    }
}

impl Binaries {
    /// All that are mapped, or whose named spots have not been taken.
    pub fn all(&self) -> impl Iterator<Item = &Rc<Binary>> {
        self.in_use.iter().map(|(_, binary)| binary)
    }

    /// The binary for a file that was just opened, which a process with this root knows by `path`.
    pub fn get(&mut self, file: File, path: String, root: Root) -> io::Result<Rc<Binary>> {
        let status = file.metadata()?;
        let (seconds, nanoseconds) = (status.mtime() as u64, status.mtime_nsec() as u64);
        let version = ([status.dev(), status.ino(), status.size(), seconds, nanoseconds], path);
        let has_root = |binary: &Rc<Binary>| binary.root.is_same_as(&root);
        if let Some((_, binary)) =
            self.in_use.iter().find(|(known, binary)| *known == version && has_root(binary))
        {
            return Ok(Rc::clone(binary));
        }
        let binary = match self.unused.remove(&version).filter(has_root) {
            Some(binary) => binary,
            None => {
                // Each root holds a descriptor, so equal ones are shared.
                let known = self.all().find(|binary| has_root(binary));
                let root = known.map_or(&root, |binary| &binary.root).clone();
                Rc::new(Binary::open(file, version.1.clone(), root)?)
            }
        };
        let is_unused = |(_, binary): &mut (Version, Rc<Binary>)| {
            Rc::strong_count(binary) == 1 && !binary.has_named_spots()
        };
        for (version, binary) in self.in_use.extract_if(.., is_unused) {
            self.unused.insert(version, binary);
        }
        self.in_use.push((version, Rc::clone(&binary)));
        Ok(binary)
    }
}
