//! Opening paths that a target chose, with no more rights than it has itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::Process;
use crate::resolve::open_inside;
use crate::user::User;

/// A target's root directory and its user. The default one has no files.
#[derive(Debug, Default, Clone)]
pub struct Root(Kind);

#[derive(Debug, Clone)]
enum Kind {
    Fixed(Arc<View>),
    Following(Process),
    /// It could not be found out, so every file is refused with this reason.
    Unknown(Errno),
}

impl Default for Kind {
    fn default() -> Self {
        Self::Unknown(Errno::NOENT)
    }
}

#[derive(Debug)]
struct View {
    directory: File,
    /// The directory's device and inode, and the mount namespace that it is seen in.
    identity: (u64, u64, Option<PathBuf>),
    user: User,
}

impl View {
    fn new(directory: &Path, mounts: Option<PathBuf>, user: User) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let directory = File::from(rustix::fs::open(directory, flags, Mode::empty())?);
        let status = directory.metadata()?;
        Ok(Self { directory, identity: (status.dev(), status.ino(), mounts), user })
    }
}

impl Root {
    /// A running process's, as they are now. It stays usable after the process has exited.
    pub fn of(process: Process) -> Self {
        let process = process.living();
        let view = User::of(process)
            .and_then(|user| View::new(&process.path("root"), process.namespace("mnt"), user));
        Self(match view {
            Ok(view) => Kind::Fixed(Arc::new(view)),
            Err(error) => Kind::Unknown(Errno::from_io_error(&error).unwrap_or(Errno::ACCESS)),
        })
    }

    /// A running process's, as they are at each `open`: it may yet give up rights, or `chroot`.
    pub fn following(process: Process) -> Self {
        Self(Kind::Following(process))
    }

    /// Our own root directory, for the paths in a file that may have been made by its owner.
    pub fn of_owner(file: &File) -> io::Result<Self> {
        let status = file.metadata()?;
        Self::of_user(status.uid(), status.gid())
    }

    /// Our own root directory, with a user's rights.
    pub(crate) fn of_user(uid: u32, gid: u32) -> io::Result<Self> {
        let view = View::new(Path::new("/"), None, User::with_ids(uid, gid))?;
        Ok(Self(Kind::Fixed(Arc::new(view))))
    }

    /// Whether each path leads to the same file in both, with the same rights.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Kind::Fixed(a), Kind::Fixed(b)) => a.identity == b.identity && a.user == b.user,
            (Kind::Following(a), Kind::Following(b)) => a == b,
            (Kind::Unknown(a), Kind::Unknown(b)) => a == b,
            _ => false,
        }
    }

    /// Opens a regular file inside the root, if the user may read it.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        match &self.0 {
            Kind::Fixed(view) => view.user.act(|check| open_inside(&view.directory, path, check)),
            Kind::Following(process) => Self::of(*process).open(path),
            Kind::Unknown(reason) => Err((*reason).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const NOBODY: u32 = 65534;

    fn root_at(directory: &Path, user: User) -> Root {
        Root(Kind::Fixed(Arc::new(View::new(directory, None, user).unwrap())))
    }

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
        fs::create_dir_all(inside.join("a/b")).unwrap();
        fs::write(inside.join("a/file"), "in a").unwrap();
        symlink("/a/b", inside.join("deep")).unwrap();
        symlink("loop", inside.join("loop")).unwrap();
        nix::unistd::mkfifo(&inside.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        let root = root_at(&inside, User::of(Process(std::process::id())).unwrap());
        assert_eq!(read(&root, "/../file").unwrap(), "inside");
        assert_eq!(read(&root, "/relative").unwrap(), "inside");
        assert_eq!(read(&root, "deep/../file").unwrap(), "in a");
        assert_eq!(read(&root, "/loop").unwrap_err().raw_os_error(), Some(nix::libc::ELOOP));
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
        let closed = directory.path().join("closed");
        fs::create_dir(&closed).unwrap();
        fs::copy(directory.path().join("public"), closed.join("public")).unwrap();
        fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
        let root = root_at(directory.path(), User::with_ids(NOBODY, NOBODY));
        assert_eq!(read(&root, "/public").unwrap(), "public");
        for path in ["/private", "/closed/public"] {
            assert_eq!(read(&root, path).unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        }
        assert_eq!(fs::read_to_string(directory.path().join("private")).unwrap(), "private");
    }

    #[test]
    fn a_path_does_not_lead_to_our_own_environment() {
        let root = Root::of(Process(std::process::id()));
        assert!(read(&root, "/proc/self/environ").is_err());
    }
}
