//! Taking back the EINTR that a stop gives a thread which has just entered a system call.

use std::mem::offset_of;
use std::ptr::without_provenance_mut;

use libc::{c_long, user_regs_struct};
use nix::sys::ptrace::{read_user, write_user};
use nix::unistd::Pid;
use stackbraid_snapshot::Tid;

/// The kernel's own result for a call that starts again, unless a signal's handler runs first.
const ERESTARTNOHAND: c_long = 514;

/// The calls that a stop ends (`signal(7)`), and that have then done nothing. All others start
/// again by themselves, or like `close` must not.
const REPEATABLE: [c_long; 20] = [
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_epoll_wait,
    libc::SYS_io_getevents,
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

/// Has the kernel treat a stopped thread's failed call as it does `poll`.
pub fn restart_interrupted_call(tid: Tid) {
    let thread = Pid::from_raw(tid as i32);
    let [result, call] =
        [offset_of!(user_regs_struct, rax), offset_of!(user_regs_struct, orig_rax)]
            .map(without_provenance_mut);
    if read_user(thread, result) == Ok(-c_long::from(libc::EINTR))
        && read_user(thread, call).is_ok_and(|call| REPEATABLE.contains(&call))
    {
        // This fails only if the thread has been killed.
        let _ = write_user(thread, result, -ERESTARTNOHAND);
    }
}
