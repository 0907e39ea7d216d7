//! What a stop does to the system call that a thread is in.

use nix::libc::{self, c_long};
use stackbraid_arch::kernel::old_calls;
use stackbraid_process::Call;
use stackbraid_snapshot::{Address, Registers};

/// A thread as a stop found it.
pub struct Stopped {
    pub registers: Registers,
    pub thread_pointer: Address,
    /// The system call that it is on its way out of.
    pub call: Option<Call>,
}

/// The calls that a stop ends (`signal(7)`), and that have then done nothing. All others start
/// again by themselves, or must not: `close` has closed, and `connect` has sent its SYN.
pub const REPEATABLE: [c_long; 20] = [
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    old_calls::EPOLL_WAIT,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmmsg,
    libc::SYS_recvmsg,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_sendmmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_writev,
];

/// The calls in which a thread may sleep that the kernel starts again after a stop, with the time
/// that they had left.
const RESTARTED: [c_long; 15] = [
    libc::SYS_clock_nanosleep,
    libc::SYS_fcntl,
    libc::SYS_flock,
    libc::SYS_futex,
    libc::SYS_nanosleep,
    libc::SYS_openat,
    old_calls::PAUSE,
    old_calls::POLL,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigsuspend,
    old_calls::SELECT,
    libc::SYS_wait4,
    libc::SYS_waitid,
];

pub fn is_restarted_by_kernel(call: Call) -> bool {
    RESTARTED.contains(&call.number)
}

pub fn is_repeatable(call: Call) -> bool {
    REPEATABLE.contains(&call.number)
}
