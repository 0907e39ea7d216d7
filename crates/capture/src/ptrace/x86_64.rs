//! A thread's registers, and taking back the EINTR that a stop gives one which has just entered a call.

use std::mem::offset_of;
use std::ptr::without_provenance_mut;

use nix::libc;
use nix::libc::{c_long, user_regs_struct};
use nix::sys::ptrace::{read_user, write_user};
use nix::unistd::Pid;
use stackbraid_process::{Call, LiveMemory};
use stackbraid_snapshot::{Address, Fields, Memory, Registers, Tid};

use super::calls::{REPEATABLE, Stopped};
use super::sys;

/// glibc's `struct pthread` begins at the thread pointer, is aligned thus, and is smaller than a page.
const PTHREAD_ALIGNMENT: u64 = 64;
const PTHREAD_SELF: u64 = 16;

pub fn read_stopped(tid: Tid) -> Option<Stopped> {
    let bytes: [u8; size_of::<user_regs_struct>()] = sys::register_set(tid, libc::NT_PRSTATUS)?;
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
        thread_pointer: Address(word(offset_of!(user_regs_struct, fs_base))),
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
