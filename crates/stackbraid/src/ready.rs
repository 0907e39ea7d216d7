//! Telling whoever started us that sampling has begun.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::Write;
use std::os::fd::{FromRawFd, RawFd};

use anyhow::{Result, ensure};
use nix::libc;

/// A descriptor that someone waits on. If this is dropped, they read its end and no newline.
pub struct Ready(File);

impl Ready {
    /// Call it before any file is opened, so that the number can't be one of our own.
    pub fn inherit(descriptor: RawFd) -> Result<Self> {
        // SAFETY: these requests take numbers only. The second keeps it from a launched command.
        let is_writable = unsafe {
            libc::fcntl(descriptor, libc::F_GETFL) & libc::O_ACCMODE != libc::O_RDONLY
                && libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) == 0
        };
        ensure!(
            is_writable,
            "--ready-fd {descriptor} is not open for writing; pass it to stackbraid, as `{descriptor}>FILE` does"
        );
        // SAFETY: it is open, and nothing else of ours has it.
        Ok(Self(unsafe { File::from_raw_fd(descriptor) }))
    }

    pub fn announce(mut self) {
        // That nobody waits any more is no reason to stop recording.
        let _ = self.0.write_all(b"\n");
    }
}
