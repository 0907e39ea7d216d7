//! A thread's registers, and taking back the EINTR that a stop gives one which has just entered a call.

use std::mem::offset_of;
use std::ptr::without_provenance_mut;

use nix::libc;
use nix::libc::{c_long, user_regs_struct};
use nix::sys::ptrace::{read_user, write_user};
use nix::unistd::Pid;
use stackbraid_arch::kernel::USER_REGS_THREAD_POINTER;
use stackbraid_process::{Call, LiveMemory};
use stackbraid_snapshot::{Address, Fields, Memory, Registers, Tid};

use super::sys;

/// glibc's `struct pthread` begins at the thread pointer, is aligned thus, and is smaller than a page.
const PTHREAD_ALIGNMENT: u64 = 64;
const PTHREAD_SELF: u64 = 16;

/// A thread as a stop found it.
pub struct Stopped {
    pub registers: Registers,
    pub thread_pointer: Address,
    /// The system call that it is on its way out of.
    pub call: Option<Call>,
}

pub fn read_stopped(tid: Tid) -> Option<Stopped> {
    let bytes = sys::registers(tid)?;
    let word = |offset: usize| bytes.word_at(offset as u64).unwrap_or(0);
    let number = word(offset_of!(user_regs_struct, orig_rax)) as i64;
    let arguments = [
        offset_of!(user_regs_struct, rdi),
        offset_of!(user_regs_struct, rsi),
        offset_of!(user_regs_struct, rdx),
        offset_of!(user_regs_struct, r10),
        offset_of!(user_regs_struct, r8),
        offset_of!(user_regs_struct, r9),
    ];
    Some(Stopped {
        registers: Registers::from_kernel(&bytes),
        thread_pointer: bytes.pointer_at(USER_REGS_THREAD_POINTER)?,
        call: (number >= 0).then(|| Call { number, arguments: arguments.map(word) }),
    })
}

/// A thread's pointer without a stop. glibc keeps the robust list in `struct pthread`, whose first
/// and third words point at itself.
pub fn find_thread_pointer(tid: Tid) -> Option<Address> {
    let nearest = sys::robust_list(tid)?.0 / PTHREAD_ALIGNMENT * PTHREAD_ALIGNMENT;
    let mut candidates = (0..32).map(|step| Address(nearest) - step * PTHREAD_ALIGNMENT);
    candidates.find(|&at| {
        [at, at + PTHREAD_SELF].map(|word| LiveMemory(tid).pointer(word)) == [Some(at); 2]
    })
}

/// The kernel's own result for a call that starts again, unless a signal's handler runs first.
const ERESTARTNOHAND: c_long = 514;

/// The calls that a stop ends (`signal(7)`), and that have then done nothing. All others start
/// again by themselves, or must not: `close` has closed, and `connect` has sent its SYN.
const REPEATABLE: [c_long; 20] = [
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_epoll_wait,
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
    libc::SYS_pause,
    libc::SYS_poll,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_restart_syscall,
    libc::SYS_rt_sigsuspend,
    libc::SYS_select,
    libc::SYS_wait4,
    libc::SYS_waitid,
];

pub fn is_restarted_by_kernel(call: Call) -> bool {
    RESTARTED.contains(&call.number)
}

pub fn is_repeatable(call: Call) -> bool {
    REPEATABLE.contains(&call.number)
}

/// If our stop made a system call fail with EINTR, sets its result to `-ERESTARTNOHAND`, so that the
/// kernel restarts it unless a signal handler runs.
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
