//! A system call that a thread is in, and whether a stop would change its result.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nix::libc;
use stackbraid_arch::kernel::old_calls;
use stackbraid_snapshot::{Address, Fields, Memory, Tid};

use crate::{LiveMemory, Process};

/// The devices of `/dev/zero` and `/dev/urandom`, whose long reads end at a signal.
const MEMORY_DEVICES: u64 = 1;
const IOVEC_SIZE: u64 = size_of::<libc::iovec>() as u64;

/// A system call with its arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// Which one.
    pub number: i64,
    /// As they are in the registers.
    pub arguments: [u64; 6],
}

impl Call {
    /// Whether its purpose is to wait.
    pub fn is_wait(self) -> bool {
        use libc::*;
        [
            SYS_futex,
            old_calls::POLL,
            SYS_ppoll,
            old_calls::SELECT,
            SYS_pselect6,
            old_calls::EPOLL_WAIT,
            SYS_epoll_pwait,
            SYS_epoll_pwait2,
            SYS_nanosleep,
            SYS_clock_nanosleep,
            SYS_wait4,
            SYS_waitid,
        ]
        .contains(&self.number)
    }

    /// Whether it reads or writes something that has no timeout, and loses nothing to a stop.
    pub fn is_plain_transfer(self, process: Process, tid: Tid) -> bool {
        let is_plain = |file: fs::Metadata| !file.file_type().is_socket();
        matches!(self.number, libc::SYS_read | libc::SYS_readv | libc::SYS_write | libc::SYS_writev)
            && metadata(process, tid, self.arguments[0]).is_ok_and(is_plain)
            && !self.may_return_short(process, tid)
    }

    /// Whether [`Process::writes_of`] counts it.
    pub fn counts_as_write(self) -> bool {
        matches!(
            self.number,
            libc::SYS_write | libc::SYS_writev | libc::SYS_pwritev2 | libc::SYS_sendfile
        )
    }

    /// Whether it is a large blocking transfer. Woken by a stop, that returns what it has moved so
    /// far, and the kernel can't start it again.
    pub fn may_return_short(self, process: Process, tid: Tid) -> bool {
        let [first, second, third, fourth, fifth, _] = self.arguments;
        let memory = LiveMemory(tid);
        let waits_for_all = |flags: u64| flags & libc::MSG_WAITALL as u64 != 0;
        let waits = |flags: u64| flags & libc::MSG_DONTWAIT as u64 == 0;
        let is_large = |length: u64| length > libc::PIPE_BUF as u64;
        let blocks = |fd| is_blocking_stream(process, tid, fd);
        match self.number {
            libc::SYS_write => is_large(third) && blocks(first),
            libc::SYS_writev | libc::SYS_pwritev2 | libc::SYS_vmsplice => {
                is_large(total_length(memory, Address(second), third)) && blocks(first)
            }
            libc::SYS_sendto => is_large(third) && waits(fourth) && blocks(first),
            libc::SYS_sendmsg => {
                waits(third) && is_large(message_length(memory, Address(second))) && blocks(first)
            }
            libc::SYS_sendmmsg => waits(fourth) && blocks(first),
            libc::SYS_sendfile => is_large(fourth) && blocks(first),
            libc::SYS_splice => is_large(fifth) && blocks(third),
            libc::SYS_recvfrom => waits_for_all(fourth) && blocks(first),
            libc::SYS_recvmsg => waits_for_all(third) && blocks(first),
            libc::SYS_read => is_large(third) && is_memory_device(process, tid, first),
            libc::SYS_getrandom => is_large(second),
            _ => false,
        }
    }
}

fn total_length(memory: LiveMemory, iovecs: Address, count: u64) -> u64 {
    let bytes = memory.bytes(iovecs, count.min(libc::UIO_MAXIOV as u64) * IOVEC_SIZE);
    let lengths = bytes.iter().flat_map(|bytes| bytes.chunks_exact(IOVEC_SIZE as usize));
    lengths.filter_map(|iovec| iovec.word_at(8)).fold(0, u64::saturating_add)
}

fn message_length(memory: LiveMemory, header: Address) -> u64 {
    let field = |offset: usize| memory.word(header + offset as u64).unwrap_or(0);
    let iovecs = Address(field(std::mem::offset_of!(libc::msghdr, msg_iov)));
    total_length(memory, iovecs, field(std::mem::offset_of!(libc::msghdr, msg_iovlen)))
}

fn metadata(process: Process, tid: Tid, fd: u64) -> std::io::Result<fs::Metadata> {
    fs::metadata(process.path(&format!("task/{tid}/fd/{}", fd as u32)))
}

/// A pipe, a socket or a terminal without `O_NONBLOCK`. A write to a file ends only for a fatal signal.
fn is_blocking_stream(process: Process, tid: Tid, fd: u64) -> bool {
    let flags = process.status(&format!("task/{tid}/fdinfo/{}", fd as u32), "flags");
    let flags = flags.and_then(|flags| i32::from_str_radix(&flags, 8).ok()).unwrap_or(0);
    let is_harmless = |file: fs::Metadata| file.is_file() || is_of_memory(&file);
    flags & libc::O_NONBLOCK == 0 && !metadata(process, tid, fd).is_ok_and(is_harmless)
}

fn is_memory_device(process: Process, tid: Tid, fd: u64) -> bool {
    metadata(process, tid, fd).is_ok_and(|file| is_of_memory(&file))
}

fn is_of_memory(file: &fs::Metadata) -> bool {
    file.file_type().is_char_device() && nix::sys::stat::major(file.rdev()) == MEMORY_DEVICES
}
