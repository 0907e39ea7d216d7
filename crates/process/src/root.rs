//! Opening paths that a target chose, with no more rights than it has itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{self, Gid, Uid};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet};

use crate::Process;

const READABLE_BY_ALL: u32 = 0o004;

#[derive(Debug)]
struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl User {
    fn of(process: Process) -> Option<Self> {
        let ids = |key| -> Option<Vec<u32>> {
            process.status_field(key)?.split_whitespace().map(|id| id.parse().ok()).collect()
        };
        // The last of the four ids is the one that file systems go by.
        Some(Self { uid: *ids("Uid")?.last()?, gid: *ids("Gid")?.last()?, groups: ids("Groups")? })
    }

    /// Gives the calling thread this user's rights to files, and says whether that worked.
    fn impersonate(&self) -> io::Result<bool> {
        let groups: Vec<_> = self.groups.iter().map(|&id| thread::Gid::from_raw(id)).collect();
        let has_groups = thread::set_thread_groups(&groups).is_ok();
        let uid = Uid::from_raw(self.uid);
        unistd::setfsgid(Gid::from_raw(self.gid));
        unistd::setfsuid(uid);
        let capabilities = thread::capabilities(None)?;
        let none = thread::CapabilitySets { effective: CapabilitySet::empty(), ..capabilities };
        thread::set_capabilities(None, none)?;
        // The call can't report a failure, but returns the id that was in force.
        Ok(unistd::setfsuid(uid) == uid && (has_groups || unistd::geteuid() == uid))
    }
}

/// A target's root directory and its user. It stays usable after the target has exited. The
/// default one has no files.
#[derive(Debug, Default, Clone)]
pub struct Root(Option<Arc<(File, User)>>);

impl Root {
    fn new(directory: &Path, user: Option<User>) -> Self {
        let directory = rustix::fs::open(directory, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        Self(directory.ok().map(File::from).zip(user).map(Arc::new))
    }

    /// A running process's.
    pub fn of(process: Process) -> Self {
        Self::new(&process.path("root"), User::of(process))
    }

    /// Our own root directory, for the paths in a file that may have been made by its owner.
    pub fn of_owner(file: &File) -> io::Result<Self> {
        let status = file.metadata()?;
        let user = User { uid: status.uid(), gid: status.gid(), groups: Vec::new() };
        Ok(Self::new(Path::new("/"), Some(user)))
    }

    /// Opens a regular file inside the root, if the user may read it.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let (directory, user) = self.0.as_deref().ok_or(io::ErrorKind::NotFound)?;
        // Opening a device can have effects, and opening a pipe can block.
        regular(open_inside(directory, path, OFlags::PATH)?)?;
        let read = || regular(open_inside(directory, path, OFlags::NONBLOCK | OFlags::NOCTTY)?);
        let is_privileged = thread::capabilities(None).is_ok_and(|own| !own.effective.is_empty());
        if user.uid == 0 || !is_privileged && user.uid == unistd::geteuid().as_raw() {
            return read();
        }
        let as_user = || {
            let (is_user, file) = (user.impersonate()?, read()?);
            let may_read = is_user || file.metadata()?.mode() & READABLE_BY_ALL != 0;
            if may_read { Ok(file) } else { Err(io::ErrorKind::PermissionDenied.into()) }
        };
        // Rights belong to a thread, so one that ends at once has none to restore.
        std::thread::scope(|scope| {
            let opener = std::thread::Builder::new().spawn_scoped(scope, as_user)?;
            opener.join().expect("opening a file does not panic")
        })
    }
}

fn open_inside(root: &File, path: &Path, flags: OFlags) -> io::Result<File> {
    let (flags, resolve) =
        (flags | OFlags::CLOEXEC, ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
    let opened = match rustix::fs::openat2(root, path, flags, Mode::empty(), resolve) {
        // Before Linux 5.6, and under older seccomp filters, only the user's rights confine a link.
        Err(Errno::NOSYS | Errno::PERM) => {
            let is_name = |part: &_| matches!(part, std::path::Component::Normal(_));
            let relative: PathBuf = path.components().filter(is_name).collect();
            rustix::fs::openat(root, relative, flags, Mode::empty())
        }
        opened => opened,
    };
    Ok(opened?.into())
}

fn regular(file: File) -> io::Result<File> {
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const NOBODY: u32 = 65534;

    fn read(root: &Root, path: &str) -> io::Result<String> {
        io::read_to_string(root.open(Path::new(path))?)
    }

    #[test]
    fn links_and_dots_stay_inside_the_root() {
        let outside = tempfile::tempdir().unwrap();
        let (inside, secret) = (outside.path().join("root"), outside.path().join("file"));
        fs::create_dir(&inside).unwrap();
        fs::write(&secret, "outside").unwrap();
        fs::write(inside.join("file"), "inside").unwrap();
        symlink(&secret, inside.join("absolute")).unwrap();
        symlink("../file", inside.join("relative")).unwrap();
        unistd::mkfifo(&inside.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        let root = Root::new(&inside, User::of(Process(std::process::id())));
        assert_eq!(read(&root, "/../file").unwrap(), "inside");
        assert_eq!(read(&root, "/relative").unwrap(), "inside");
        assert_eq!(read(&root, "/absolute").unwrap_err().kind(), io::ErrorKind::NotFound);
        assert_eq!(read(&root, "/pipe").unwrap_err().to_string(), "it is not a regular file");
    }

    #[test]
    fn only_what_the_user_may_read_is_opened() {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o755)).unwrap();
        for (name, mode) in [("public", 0o644), ("private", 0o640)] {
            fs::write(directory.path().join(name), name).unwrap();
            fs::set_permissions(directory.path().join(name), Permissions::from_mode(mode)).unwrap();
        }
        let nobody = User { uid: NOBODY, gid: NOBODY, groups: Vec::new() };
        let root = Root::new(directory.path(), Some(nobody));
        assert_eq!(read(&root, "/public").unwrap(), "public");
        assert_eq!(read(&root, "/private").unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        assert_eq!(fs::read_to_string(directory.path().join("private")).unwrap(), "private");
    }
}
