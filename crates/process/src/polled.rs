//! Which descriptors a system call waits on.

use std::mem::offset_of;

use nix::libc;
use stackbraid_arch::kernel::old_calls;
use stackbraid_snapshot::{Address, Fields, Memory, Tid};

use crate::{Call, LiveMemory, Process};

/// A wait on more descriptors than this is for none of them in particular.
const MAX_DESCRIPTORS: usize = 16;
/// The longest list of `pollfd`s, and the largest `fd_set`, that is read.
const MAX_POLLED: u32 = 1024;
const MAX_SELECTED: u32 = 1 << 16;
/// A line of an epoll's `fdinfo` is shorter than this.
const LONGEST_LINE: u64 = 128;

impl Call {
    /// Whether it waits on the descriptors that were registered with an epoll instance.
    pub fn is_epoll(self) -> bool {
        matches!(
            self.number,
            old_calls::EPOLL_WAIT | libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2
        )
    }

    /// The descriptors that it waits on; none if they are many. Some are read from the thread's
    /// memory, so they are true only if it is still in the call afterwards.
    pub fn descriptors(self, process: Process, tid: Tid) -> Vec<u32> {
        let [first, second, third, fourth, ..] = self.arguments;
        let memory = LiveMemory(tid);
        let descriptors = match self.number {
            old_calls::POLL | libc::SYS_ppoll => polled(memory, Address(first), second as u32),
            old_calls::SELECT | libc::SYS_pselect6 => {
                selected(memory, first as u32, [second, third, fourth])
            }
            _ if self.is_epoll() => registered(process, tid, first as u32),
            libc::SYS_sendfile => Some(vec![first as u32, second as u32]),
            libc::SYS_splice | libc::SYS_copy_file_range => Some(vec![first as u32, third as u32]),
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_preadv
            | libc::SYS_preadv2
            | libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwrite64
            | libc::SYS_pwritev
            | libc::SYS_pwritev2
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg
            | libc::SYS_accept
            | libc::SYS_accept4
            | libc::SYS_connect
            | libc::SYS_flock
            | libc::SYS_fcntl
            | libc::SYS_ioctl
            | libc::SYS_fsync
            | libc::SYS_fdatasync
            | libc::SYS_sync_file_range
            | libc::SYS_ftruncate
            | libc::SYS_fallocate
            | libc::SYS_getdents64 => Some(vec![first as u32]),
            _ => None,
        };
        descriptors.filter(|all| all.len() <= MAX_DESCRIPTORS).unwrap_or_default()
    }
}

fn polled(memory: LiveMemory, list: Address, count: u32) -> Option<Vec<u32>> {
    const SIZE: usize = size_of::<libc::pollfd>();
    if !(1..=MAX_POLLED).contains(&count) {
        return None;
    }
    let bytes = memory.bytes(list, u64::from(count) * SIZE as u64)?;
    let all =
        bytes.chunks_exact(SIZE).filter_map(|one| one.u32_at(offset_of!(libc::pollfd, fd) as u64));
    // `poll` skips a negative one.
    Some(all.filter(|&fd| fd as i32 >= 0).collect())
}

fn selected(memory: LiveMemory, count: u32, sets: [u64; 3]) -> Option<Vec<u32>> {
    if !(1..=MAX_SELECTED).contains(&count) {
        return None;
    }
    let mut all = Vec::new();
    for set in sets.into_iter().filter_map(|set| Address(set).non_null()) {
        let bits = memory.bytes(set, count.div_ceil(8).into())?;
        all.extend((0..count).filter(|&fd| bits[fd as usize / 8] >> (fd % 8) & 1 == 1));
    }
    Some(all)
}

/// Each has a line such as `tfd: 5 events: 19 data: 5 pos:0 ino:61af sdev:7`.
fn registered(process: Process, tid: Tid, epoll: u32) -> Option<Vec<u32>> {
    use std::io::Read;
    let file = std::fs::File::open(process.path(&format!("task/{tid}/fdinfo/{epoll}"))).ok()?;
    let mut text = String::new();
    file.take(2 * MAX_DESCRIPTORS as u64 * LONGEST_LINE).read_to_string(&mut text).ok()?;
    let lines = text.lines().filter_map(|line| line.strip_prefix("tfd:"));
    lines.map(|rest| rest.split_whitespace().next()?.parse().ok()).collect()
}
