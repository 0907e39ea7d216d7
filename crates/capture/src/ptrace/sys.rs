//! The system calls of tracing. `nix` can't name real-time signals, which we must pass on too.

#![allow(unsafe_code)]

use std::time::Duration;
use std::{mem, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::sys::ptrace::Request;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{WaitPidFlag, waitpid};
use stackbraid_snapshot::{Address, Tid};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Running,
    /// It stopped for us, or on its way to receive `signal`.
    Stopped {
        signal: i32,
    },
    Exited,
    /// We trace no thread of this id.
    Unknown,
}

fn request(request: Request, tid: Tid, value: usize) -> nix::Result<()> {
    // SAFETY: the requests made through here take a number, and touch none of our memory.
    Errno::result(unsafe { libc::ptrace(request as _, tid, 0usize, value) }).map(drop)
}

pub fn seize(tid: Tid) -> nix::Result<()> {
    request(Request::PTRACE_SEIZE, tid, 0)
}

/// Says whether we trace a thread of this id.
pub fn interrupt(tid: Tid) -> bool {
    request(Request::PTRACE_INTERRUPT, tid, 0).is_ok()
}

pub fn detach(tid: Tid, signal: i32) -> bool {
    request(Request::PTRACE_DETACH, tid, signal as usize).is_ok()
}

/// A stopped thread's registers, as the note of this type has them in a core file.
pub fn register_set<const SIZE: usize>(tid: Tid, note: i32) -> Option<[u8; SIZE]> {
    let mut bytes = [0u8; SIZE];
    let mut place = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: SIZE };
    // SAFETY: the kernel writes no more than `place` has room for.
    let result =
        unsafe { libc::ptrace(libc::PTRACE_GETREGSET, tid, note as usize, &raw mut place) };
    Errno::result(result).ok().and(Some(bytes))
}

/// Changes those registers.
#[cfg(target_arch = "aarch64")]
pub fn set_register_set(tid: Tid, note: i32, bytes: &[u8]) -> Option<()> {
    let mut place =
        libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel only reads the bytes.
    let result =
        unsafe { libc::ptrace(libc::PTRACE_SETREGSET, tid, note as usize, &raw mut place) };
    Errno::result(result).ok().map(drop)
}

/// Gives a thread back the signal mask that it had before a call such as `epoll_pwait`. That is the
/// one which the kernel reports.
#[cfg(target_arch = "aarch64")]
pub fn restore_signal_mask(tid: Tid) -> Option<()> {
    const GET_AND_SET: [u32; 2] = [0x420a, 0x420b];
    let mut mask = 0u64;
    GET_AND_SET.into_iter().try_for_each(|request| {
        // SAFETY: the kernel reads or writes one mask of the size that it is told.
        let result = unsafe { libc::ptrace(request as _, tid, size_of::<u64>(), &raw mut mask) };
        Errno::result(result).ok().map(drop)
    })
}

/// The head of the list of robust mutexes that a thread has registered.
pub fn robust_list(tid: Tid) -> Option<Address> {
    let (mut head, mut length) = (0u64, 0usize);
    // SAFETY: the kernel writes one word to each.
    let result =
        unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    Errno::result(result).ok().and(Address(head).non_null())
}

/// Looks without taking: a signal that we had taken would be lost if we were killed now.
pub fn status(tid: Tid) -> Status {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` fills the fields that are read.
    let (result, pid, code, status) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let result = libc::waitid(libc::P_PID, tid, &mut info, flags);
        (result, info.si_pid(), info.si_code, info.si_status())
    };
    match code {
        _ if result != 0 => Status::Unknown,
        _ if pid == 0 => Status::Running,
        // An event number above the signal marks a stop that delivers nothing.
        libc::CLD_TRAPPED => Status::Stopped { signal: if status >> 8 == 0 { status } else { 0 } },
        _ => Status::Exited,
    }
}

pub fn reap(tid: Tid) {
    let flags = WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
    let _ = waitpid(nix::unistd::Pid::from_raw(tid as i32), Some(flags));
}

pub fn await_child_signal(timeout: Duration) {
    let (signals, timeout) = (SigSet::from(Signal::SIGCHLD), TimeSpec::from(timeout));
    // SAFETY: both pointers are to live values, and the information may be null.
    unsafe { libc::sigtimedwait(signals.as_ref(), ptr::null_mut(), timeout.as_ref()) };
}

/// Since Linux 6.12, a thread that asks for short turns gets a busy CPU as soon as it wakes, and
/// no larger share of it. Otherwise we would be milliseconds late for each sample.
pub fn ask_for_short_turns() {
    const SIZE: u32 = size_of::<libc::sched_attr>() as u32;
    // SAFETY: all zeros is a valid `sched_attr`, and both calls are given its true size.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, SIZE, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            // Long enough to check a thread on its own CPU and stop it, without being preempted between.
            attributes.sched_runtime = 400_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
