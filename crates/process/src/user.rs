//! A user's rights to files, and acting with no more than those.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use nix::unistd::{self, Gid, Uid};
use procfs_core::process::Status;
use rustix::thread::{self, CapabilitySet};

use crate::Process;

/// The capabilities that let a thread read a file whatever its mode is.
const READ_ANY_FILE: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::DAC_READ_SEARCH);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    /// Those of [`READ_ANY_FILE`] that it has. Root in a container often has neither.
    capabilities: CapabilitySet,
}

/// Who decides whether the calling thread may use a file.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Check {
    /// The thread has no right that the user lacks.
    ByKernel,
    /// We could not take on the user's ids, so a file must be open to all users.
    ByMode,
}

impl Check {
    pub fn permit(self, status: &Metadata) -> io::Result<()> {
        let needed = if status.is_dir() { nix::libc::S_IXOTH } else { nix::libc::S_IROTH };
        match self {
            Self::ByMode if status.mode() & needed == 0 => Err(rustix::io::Errno::ACCESS.into()),
            _ => Ok(()),
        }
    }
}

impl User {
    /// A user of whom only the ids are known.
    pub fn with_ids(uid: u32, gid: u32) -> Self {
        let capabilities = if uid == 0 { READ_ANY_FILE } else { CapabilitySet::empty() };
        Self { uid, gid, groups: Vec::new(), capabilities }
    }

    pub fn of(process: Process) -> io::Result<Self> {
        let status: Status = process.parse("status").ok_or(io::ErrorKind::NotFound)?;
        let (groups, none) = (status.groups, CapabilitySet::empty());
        // Whoever starts a set-user-ID program may have chosen the paths that we come to late.
        if process.has_gained_rights() {
            return Ok(Self { uid: status.ruid, gid: status.rgid, groups, capabilities: none });
        }
        // Any user can have every capability inside a user namespace of their own.
        let capabilities = if process.namespace("user") == fs::read_link("/proc/self/ns/user").ok()
        {
            CapabilitySet::from_bits_retain(status.capeff) & READ_ANY_FILE
        } else {
            none
        };
        Ok(Self { uid: status.fuid, gid: status.fgid, groups, capabilities })
    }

    /// Runs `work` with this user's rights to files, or with fewer.
    pub fn act<T: Send>(&self, work: impl Send + FnOnce(Check) -> io::Result<T>) -> io::Result<T> {
        if thread::capabilities(None)?.effective.is_empty() {
            return work(self.check_for_our_ids());
        }
        // Rights belong to a thread, so one that ends at once has none to restore.
        std::thread::scope(|scope| {
            let as_user = || work(self.impersonate()?);
            let actor = std::thread::Builder::new().spawn_scoped(scope, as_user)?;
            actor.join().expect("opening a file does not panic")
        })
    }

    fn check_for_our_ids(&self) -> Check {
        match self.uid == unistd::geteuid().as_raw() || !self.capabilities.is_empty() {
            true => Check::ByKernel,
            false => Check::ByMode,
        }
    }

    /// Gives the calling thread this user's ids if it may take them, and drops the capabilities
    /// that the user lacks.
    fn impersonate(&self) -> io::Result<Check> {
        let groups: Vec<_> = self.groups.iter().map(|&id| thread::Gid::from_raw(id)).collect();
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let has_groups = thread::set_thread_groups(&groups).is_ok();
        unistd::setfsgid(gid);
        unistd::setfsuid(uid);
        // These calls can't report a failure, but return the id that was in force.
        let has_ids = has_groups && unistd::setfsgid(gid) == gid && unistd::setfsuid(uid) == uid;
        let ours = thread::capabilities(None)?;
        let effective = ours.permitted & self.capabilities;
        thread::set_capabilities(None, thread::CapabilitySets { effective, ..ours })?;
        Ok(if has_ids { Check::ByKernel } else { self.check_for_our_ids() })
    }
}
