//! Resolving a path inside a directory, as `openat2` does with `RESOLVE_IN_ROOT`. That call is
//! missing before Linux 5.6 and under older seccomp filters, so the kernel is given one name at a
//! time, and never a link or `..` to follow.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::user::Check;

/// The most names that are looked up for one path, those in its links included.
const MAX_LOOKUPS: usize = 1024;
const PATH_MAX: usize = nix::libc::PATH_MAX as usize;

/// Opens the regular file that `path` names if `root` is `/`.
pub(crate) fn open_inside(root: &File, path: &Path, check: Check) -> io::Result<File> {
    let found = resolve(root, path, check)?;
    // Opening a device can have effects, and opening a pipe can block. `/proc/self` would be us.
    if !found.metadata()?.is_file()
        || rustix::fs::fstatfs(&found)?.f_type == rustix::fs::PROC_SUPER_MAGIC
    {
        return Err(not_regular());
    }
    // By descriptor, since the path may lead elsewhere by now. A lease would block the open.
    let (link, flags) = (format!("/proc/self/fd/{}", found.as_raw_fd()), OFlags::NONBLOCK);
    Ok(rustix::fs::open(link, flags | OFlags::CLOEXEC, Mode::empty())?.into())
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file")
}

/// An `O_PATH` descriptor of what the path leads to.
fn resolve(root: &File, path: &Path, check: Check) -> io::Result<File> {
    // Where we are, as a descriptor and as a path without links. `None` is the root.
    let (mut here, mut walked) = (None::<File>, PathBuf::from("/"));
    let (mut rest, mut lookups) = (path.to_owned(), 0);
    loop {
        if rest.as_os_str().len() > PATH_MAX {
            return Err(Errno::NAMETOOLONG.into());
        }
        let mut components = rest.components();
        let Some(next) = components.next() else { return here.ok_or_else(not_regular) };
        let after = components.as_path();
        rest = match next {
            Component::RootDir => {
                (here, walked) = (None, "/".into());
                after.to_owned()
            }
            Component::ParentDir => walked.parent().unwrap_or(&walked).join(after),
            Component::CurDir | Component::Prefix(_) => after.to_owned(),
            Component::Normal(_) if lookups == MAX_LOOKUPS => return Err(Errno::LOOP.into()),
            Component::Normal(name) => {
                lookups += 1;
                let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                let directory = here.as_ref().unwrap_or(root);
                let entry = File::from(rustix::fs::openat(directory, name, flags, Mode::empty())?);
                let status = entry.metadata()?;
                if status.is_symlink() {
                    let link = rustix::fs::readlinkat(&entry, "", Vec::new())?;
                    Path::new(OsStr::from_bytes(link.as_bytes())).join(after)
                } else {
                    check.permit(&status)?;
                    here = Some(entry);
                    walked.push(name);
                    after.to_owned()
                }
            }
        };
    }
}
