//! Sharing out the limit on open files. Threads must not use it up, or no library could be opened.

use std::os::fd::{AsFd, AsRawFd};

use nix::sys::resource::{Resource, getrlimit};

/// So many count as in use from the start, for the files that are open only for a moment.
const RESERVE: i32 = 16;

/// How much of the limit on open files was in use when this one was opened, from 0 to 1. The kernel
/// gives out the lowest number that is free.
pub fn share_of_files_in_use(newest: impl AsFd) -> f64 {
    let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((u64::MAX, u64::MAX));
    f64::from(newest.as_fd().as_raw_fd() + RESERVE) / limit as f64
}
