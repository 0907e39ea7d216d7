//! A thread's registers, and taking back the EINTR that a stop gives one which has just entered a call.
//!
//! By the time of a stop, the kernel has forgotten the call, has decided whether it starts again, and
//! has put its result in the place of its first argument (`do_signal` in arch/arm64/kernel/signal.c).

use std::fs;

use nix::libc::{self, NT_PRSTATUS};
use stackbraid_arch::kernel::{PT_REGS_PC, PT_REGS_SIZE, PT_REGS_SP, is_system_call, system_call};
use stackbraid_process::{Call, LiveMemory, Process, Sleep, ThreadFiles, ThreadWatch};
use stackbraid_snapshot::{Address, Fields, Memory, Registers, Tid, WORD};

use super::calls::{REPEATABLE, Stopped};
use super::sys::{self, Status};

const NT_ARM_TLS: i32 = 0x401;
const NT_ARM_SYSTEM_CALL: i32 = 0x404;
const NO_SYSTEM_CALL: i32 = -1;
const INSTRUCTION_SIZE: u64 = 4;
/// The thread pointer lies just above glibc's `struct pthread`, which is smaller than this.
const LARGEST_PTHREAD: usize = 4096;
/// A signal's frame is smaller than this, even with the widest vectors.
const LARGEST_SIGNAL_FRAME: u64 = 16 << 10;

type UserRegs = [u8; PT_REGS_SIZE as usize];

pub fn read_stopped(tid: Tid) -> Option<Stopped> {
    let bytes: UserRegs = sys::register_set(tid, NT_PRSTATUS)?;
    let (registers, memory) = (Registers::from_kernel(&bytes), LiveMemory(tid));
    let call = system_call(&bytes, &memory).and_then(|number| {
        if !is_system_call(&memory, registers.pc()) {
            return finished_call(tid, number);
        }
        let arguments =
            std::array::from_fn(|index| bytes.word_at(index as u64 * WORD).unwrap_or(0));
        Some(Call { number, arguments })
    });
    let thread_pointer = Address(u64::from_le_bytes(sys::register_set(tid, NT_ARM_TLS)?));
    Some(Stopped { registers, thread_pointer, call })
}

/// The call that a thread has just finished. Only `/proc` shows its first argument, and only while
/// the kernel is reminded of the call. If we die meanwhile, it forgets again.
fn finished_call(tid: Tid, number: i64) -> Option<Call> {
    let watch = ThreadWatch::open(Process(tid), tid).ok()?;
    let remind =
        |number: i32| sys::set_register_set(tid, NT_ARM_SYSTEM_CALL, &number.to_le_bytes());
    remind(number as i32)?;
    let sleep = watch.sleep();
    remind(NO_SYSTEM_CALL)?;
    match sleep? {
        Sleep::At { call, .. } => call,
        Sleep::Awake => None,
    }
}

/// A thread's pointer without a stop. glibc keeps the robust list in `struct pthread`. The thread
/// pointer leads to the DTV, whose first block lies just above it.
pub fn find_thread_pointer(tid: Tid) -> Option<Address> {
    let (start, memory) = (Address(sys::robust_list(tid)?.0 & !15), LiveMemory(tid));
    let bytes = memory.up_to(start, LARGEST_PTHREAD);
    (0..bytes.len() as u64).step_by(16).find_map(|offset| {
        let first_block = memory.pointer(bytes.pointer_at(offset)?.non_null()? + 2 * WORD)?;
        let is_it = (2 * WORD..=64).contains(&first_block.above(start + offset));
        (is_it && bytes.word_at(offset + WORD)? == 0).then_some(start + offset)
    })
}

/// If our stop made a system call fail with EINTR, moves the thread back to just before the call.
pub fn restart_interrupted_call(tid: Tid) {
    // This fails only if there is nothing to do, or the thread has been killed.
    let _ = rewind(tid);
}

fn rewind(tid: Tid) -> Option<()> {
    let mut bytes: UserRegs = sys::register_set(tid, NT_PRSTATUS)?;
    let call_at = bytes.pointer_at(PT_REGS_PC)? - INSTRUCTION_SIZE;
    if bytes.word_at(0)? as i64 != -i64::from(libc::EINTR) {
        return None;
    }
    let number = system_call(&bytes, &LiveMemory(tid))?;
    if !is_system_call(&LiveMemory(tid), call_at)
        || !REPEATABLE.contains(&number)
        || is_about_to_handle_a_signal(tid)
        || has_just_handled_a_signal(tid, &bytes)
    {
        return None;
    }
    let first = finished_call(tid, number)?.arguments[0];
    if !may_have_waited_on(tid, number, first) {
        return None;
    }
    bytes[..WORD as usize].copy_from_slice(&first.to_le_bytes());
    bytes[PT_REGS_PC as usize..][..WORD as usize].copy_from_slice(&call_at.0.to_le_bytes());
    sys::set_register_set(tid, NT_PRSTATUS, &bytes)?;
    sys::restore_signal_mask(tid)
}

/// Then the call would have failed without us.
fn is_about_to_handle_a_signal(tid: Tid) -> bool {
    let status = fs::read_to_string(format!("/proc/{tid}/status")).unwrap_or_default();
    let [own, shared, blocked, caught] = ["SigPnd:", "ShdPnd:", "SigBlk:", "SigCgt:"].map(|name| {
        let mask = status.lines().find_map(|line| line.strip_prefix(name));
        mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    });
    let taken = match sys::status(tid) {
        Status::Stopped { signal: signal @ 1..=64 } => 1 << (signal - 1),
        _ => 0,
    };
    (own | shared | taken) & !blocked & caught != 0
}

/// A thread that is back from a handler has the registers of the call that the signal ended, but its
/// last call was `rt_sigreturn`. Then the signal's frame, below its stack, has them too.
fn has_just_handled_a_signal(tid: Tid, user_regs: &UserRegs) -> bool {
    let (sp, memory) = (user_regs.pointer_at(PT_REGS_SP).unwrap_or_default(), LiveMemory(tid));
    let mut lengths = (1..=4).rev().map(|quarters| quarters * LARGEST_SIGNAL_FRAME / 4);
    let below = lengths.find_map(|length| memory.bytes(sp - length, length)).unwrap_or_default();
    let registers = &user_regs[..(PT_REGS_PC + WORD) as usize];
    below.windows(registers.len()).step_by(WORD as usize).any(|saved| saved == registers)
}

/// A signal's frame may be on another stack. So a descriptor must also be of a kind whose waits a
/// stop ends: a socket, or one such as an epoll instance.
fn may_have_waited_on(tid: Tid, number: i64, first: u64) -> bool {
    let others =
        [libc::SYS_io_getevents, libc::SYS_rt_sigtimedwait, libc::SYS_semop, libc::SYS_semtimedop];
    others.contains(&number)
        || fs::read_link(format!("/proc/{tid}/fd/{}", first as u32)).is_ok_and(|link| {
            ["socket:", "anon_inode:"].iter().any(|kind| link.to_string_lossy().starts_with(kind))
        })
}
