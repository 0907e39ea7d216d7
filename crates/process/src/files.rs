use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::statfs::{FsType, TMPFS_MAGIC, statfs};
use stackbraid_snapshot::Memory;

use crate::{Mapping, Process, Root};

const LARGEST_VDSO: u64 = 1 << 20;

/// The vDSO is a whole ELF file that lies in memory alone.
pub(crate) fn copy_of_vdso(memory: &dyn Memory, mapping: &Mapping) -> io::Result<File> {
    file_of(memory.bytes(mapping.range.start, mapping.length().min(LARGEST_VDSO)))
}

fn file_of(image: Option<Vec<u8>>) -> io::Result<File> {
    let mut file = File::from(memfd_create(c"stackbraid", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&image.ok_or(io::ErrorKind::NotFound)?)?;
    Ok(file)
}

/// Opens a path of ours, unless it leads to a pipe or a device.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)
}

/// A new file that has no name and only we can open, unless the directory is itself in memory.
pub fn unnamed_file_on_disk(directory: &Path) -> io::Result<File> {
    const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);
    if [TMPFS_MAGIC, RAMFS_MAGIC].contains(&statfs(directory)?.filesystem_type()) {
        return Err(io::Error::other(format!("{} is kept in memory", directory.display())));
    }
    let file = tempfile::tempfile_in(directory)?;
    file.set_permissions(Permissions::from_mode(0o600)).map(|()| file)
}

/// Whether a file that was opened for a mapping of that time may be another one. A path, and even an
/// inode, may have been given to a new file since.
pub fn is_newer_than_mapping(file: &File, mapping: &Mapping, mapped_ns: u64) -> io::Result<bool> {
    let (status, now) = (file.metadata()?, SystemTime::now());
    let since_mapped = now - Duration::from_nanos(crate::now_ns().saturating_sub(mapped_ns))..=now;
    // `open_mapped` makes a file of its own from memory, which has no name.
    if status.ino() != mapping.inode && status.nlink() > 0 {
        // A file's times come from a clock that moves only at the scheduler's ticks.
        let since_mapped = *since_mapped.start() - Duration::from_millis(20)..=now;
        let changed = Duration::new(status.ctime() as u64, status.ctime_nsec() as u32);
        return Ok(SystemTime::UNIX_EPOCH
            .checked_add(changed)
            .is_some_and(|at| since_mapped.contains(&at)));
    }
    Ok(status.ino() == mapping.inode && since_mapped.contains(&status.modified()?))
}

impl Process {
    /// Opens the very file that is mapped, even if its path means another one to us.
    pub fn open_mapped(self, mapping: &Mapping) -> io::Result<File> {
        if mapping.is_vdso() {
            return copy_of_vdso(&self.memory(), mapping);
        }
        let is_it = |file: &File| file.metadata().is_ok_and(|found| found.ino() == mapping.inode);
        let living = self.living();
        // This needs a privilege.
        if let Some(file) = open_regular(&living.link_to(mapping)).ok().filter(is_it) {
            return Ok(file);
        }
        // In a chroot, the path is given from our root and not from the target's.
        let (root, jail) = (Root::of(self), living.path("root").read_link().unwrap_or_default());
        let jailed = mapping.path.strip_prefix(jail).unwrap_or(&mapping.path);
        [root.open(&mapping.path), root.open(jailed), open_regular(&living.path("exe"))]
            .into_iter()
            .flatten()
            .find(is_it)
            // Stacked file systems report an inode that `stat` does not.
            .or_else(|| (!mapping.deleted).then(|| root.open(jailed))?.ok())
            .map_or_else(|| file_of(self.rebuild(mapping)), Ok)
    }

    fn link_to(self, mapping: &Mapping) -> PathBuf {
        self.path(&format!("map_files/{:x}-{:x}", mapping.range.start.0, mapping.range.end.0))
    }

    /// Whether exactly this range maps a file of this path. It takes far less time than a listing.
    pub fn has_mapping(self, mapping: &Mapping) -> bool {
        let link = self.by_any_thread(|thread| thread.link_to(mapping).read_link().ok());
        link.is_some_and(|name| {
            let (path, deleted) = Mapping::parse_name(name.as_os_str().as_bytes());
            (&path, deleted) == (&mapping.path, mapping.deleted)
        })
    }

    fn rebuild(self, mapping: &Mapping) -> Option<Vec<u8>> {
        let is_first_page = |other: &&Mapping| {
            other.inode == mapping.inode
                && other.offset == 0
                && other.range.start <= mapping.range.start
        };
        crate::image::rebuild(
            &self.memory(),
            self.mappings().ok()?.iter().rfind(is_first_page)?.range.start,
        )
    }
}
