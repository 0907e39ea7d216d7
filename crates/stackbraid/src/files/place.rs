//! Finding where a path leads, without letting another user's symbolic link steer us.
//!
//! We often write as root in directories that others can write in too. So a path is walked one
//! name at a time, through descriptors, which leaves no moment at which a name could be swapped.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, PROC_SUPER_MAGIC, fstatfs, openat, readlinkat};
use rustix::io::Errno;

use crate::sudo::Caller;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// A name in a directory, with no link left to follow.
pub struct Place {
    pub directory: File,
    pub name: OsString,
    /// What has that name now.
    pub existing: Option<Metadata>,
    /// The name stands for an open descriptor, as `/dev/stdout` does.
    pub is_descriptor: bool,
}

/// Whether this user is one of those for whom we act.
pub fn is_ours(owner: u32) -> bool {
    is_trusted(owner) || Caller::find().is_some_and(|caller| caller.uid.as_raw() == owner)
}

/// Whether this user could write whatever we can. In a user namespace, root has another number.
fn is_trusted(owner: u32) -> bool {
    [0, nix::unistd::geteuid().as_raw()].contains(&owner)
        || std::fs::metadata("/").is_ok_and(|root| root.uid() == owner)
}

fn planted(what: &str, owner: u32) -> io::Error {
    io::Error::other(format!("the path has {what} that user {owner} may have planted"))
}

fn look_up(directory: &File, name: &OsStr, flags: OFlags) -> rustix::io::Result<File> {
    openat(directory, name, OFlags::PATH | OFlags::CLOEXEC | flags, Mode::empty()).map(File::from)
}

/// The names of a path, the last one first.
fn names(path: &Path) -> Vec<OsString> {
    let wants_directory = path.as_os_str().as_bytes().ends_with(b"/");
    wants_directory
        .then(|| ".".into())
        .into_iter()
        .chain(path.iter().rev().map(Into::into))
        .collect()
}

impl Place {
    /// Follows our own links and root's. Another user's link may lead only to what is that user's,
    /// and may be the file's own name only if that user called `sudo`.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (place, link_owners) = Self::walk(path)?;
        let owner = place.existing.clone().map_or_else(|| place.directory.metadata(), Ok)?.uid();
        let is_pipe = place.existing.as_ref().is_some_and(|file| file.file_type().is_fifo());
        if is_pipe && !place.is_descriptor && !is_ours(owner) {
            return Err(planted("a named pipe", owner));
        }
        // A result of ours in that user's directory may be replaced by the next one.
        let directory_owner = place.directory.metadata()?.uid();
        let may_lead_here =
            |user: u32| is_trusted(user) || [owner, directory_owner].contains(&user);
        match link_owners.into_iter().find(|&user| !may_lead_here(user)) {
            Some(user) => Err(planted("a symbolic link", user)),
            None => Ok(place),
        }
    }

    /// Also returns the owner of each link on the way.
    fn walk(path: &Path) -> io::Result<(Self, Vec<u32>)> {
        let start = if path.is_absolute() { "/" } else { "." };
        let mut directory =
            File::from(openat(CWD, start, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let (mut left, mut link_owners) = (names(path), Vec::new());
        while let Some(name) = left.pop() {
            let mut entry = match look_up(&directory, &name, OFlags::NOFOLLOW) {
                Err(Errno::NOENT) if left.is_empty() => {
                    let place = Self { directory, name, existing: None, is_descriptor: false };
                    return Ok((place, link_owners));
                }
                entry => entry?,
            };
            let status = entry.metadata()?;
            // The kernel makes the links in /proc, and they can't be followed by their text.
            let is_descriptor = status.is_symlink() && fstatfs(&entry)?.f_type == PROC_SUPER_MAGIC;
            if is_descriptor {
                entry = look_up(&directory, &name, OFlags::empty())?;
            } else if status.is_symlink() {
                if left.is_empty() && !is_ours(status.uid()) {
                    return Err(planted("a symbolic link", status.uid()));
                }
                if link_owners.len() == MOST_LINKS {
                    return Err(Errno::LOOP.into());
                }
                link_owners.push(status.uid());
                let text = readlinkat(&entry, "", Vec::new())?;
                left.extend(names(OsStr::from_bytes(text.as_bytes()).as_ref()));
                continue;
            }
            if left.is_empty() {
                let existing = Some(entry.metadata()?);
                return Ok((Self { directory, name, existing, is_descriptor }, link_owners));
            }
            directory = entry;
        }
        Err(Errno::NOENT.into())
    }

    /// Opens a name in its directory for writing. A new file is for its owner alone.
    pub fn open(&self, name: &OsStr, flags: OFlags) -> io::Result<File> {
        let follow = if self.is_descriptor { OFlags::APPEND } else { OFlags::NOFOLLOW };
        let flags = flags | follow | OFlags::WRONLY | OFlags::CLOEXEC | OFlags::NOCTTY;
        Ok(openat(&self.directory, name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }
}
