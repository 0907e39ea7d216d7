//! A second, small program. It runs as a thread leaves its CPU, and notes the thread's registers,
//! which `/proc` shows only while it sleeps. If we have asked for that, it has the thread sampled as it
//! falls asleep, since a short sleep is over before it can be copied from outside.

use std::mem::offset_of;
use std::os::fd::BorrowedFd;

use bytemuck::{Pod, Zeroable};
use stackbraid_arch::kernel::PT_REGS_SIZE;

use super::{Listing, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label};

/// A thread's latest switch, by its id.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Switch {
    pub time_ns: u64,
    /// How many times it had been given a CPU.
    pub runs: u64,
    /// `TASK_RUNNING`, which is 0, if it was preempted.
    pub state: u64,
    pub registers: [u8; PT_REGS_SIZE as usize],
}

/// Threads whose ids are equal modulo this can't be asked for at the same time.
pub const WANTED_PLACES: u32 = 1024;

/// The maps that only this program uses.
#[derive(Clone, Copy)]
pub struct SwitchMaps<'a> {
    pub latest: BorrowedFd<'a>,
    /// The threads whose next sleep is to be sampled.
    pub wanted: BorrowedFd<'a>,
    /// Holds the sampling program.
    pub programs: BorrowedFd<'a>,
}

/// On the program's stack, below what all steps share.
pub(super) const SAVED_CONTEXT: i32 = -32;
const SWITCH: i32 = -512;

const fn field(offset: usize) -> i32 {
    SWITCH + offset as i32
}

impl Listing<'_> {
    pub(super) fn note_switch(&mut self, switches: BorrowedFd<'_>, task_runs: u64) {
        let (task, kernel) = (R7, self.kernel);
        self.asm.load(R1, SCRATCH, scratch!(header.time_ns));
        self.asm.store(R10, field(offset_of!(Switch, time_ns)), R1);
        self.kernel_field(task, task_runs, 8);
        self.asm.store(R10, field(offset_of!(Switch, runs)), R0);
        self.kernel_field(task, kernel.task_state, 4);
        self.asm.store(R10, field(offset_of!(Switch, state)), R0);
        for word in (0..PT_REGS_SIZE as usize).step_by(8) {
            self.asm.load(R1, SCRATCH, scratch!(commit.registers) + word);
            self.asm.store(R10, field(offset_of!(Switch, registers) + word), R1);
        }

        self.asm.load(R1, SCRATCH, scratch!(commit.tid));
        self.asm.store(R10, TEMPORARY, R1);
        self.asm.map(R1, switches);
        self.asm.address(R2, R10, TEMPORARY);
        self.asm.address(R3, R10, SWITCH);
        self.asm.mov(R4, 0);
        self.asm.call(Helper::MapUpdate);
    }

    pub(super) fn sample_if_wanted(&mut self, own: SwitchMaps<'_>, done: Label) {
        let tid = R7;
        self.asm.load(R1, R10, field(offset_of!(Switch, state)));
        self.asm.jump_if(R1, Is::Equal, 0, done);
        self.asm.load(tid, SCRATCH, scratch!(commit.tid));
        self.asm.mov(R1, tid);
        self.asm.and(R1, u64::from(WANTED_PLACES - 1));
        self.asm.store(R10, TEMPORARY, R1);
        self.look_up(own.wanted);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.load(R1, R0, 0);
        self.asm.jump_if(R1, Is::Not, tid, done);
        self.asm.store(R0, 0, 0);
        self.asm.load(R1, R10, SAVED_CONTEXT);
        self.asm.map(R2, own.programs);
        self.asm.mov(R3, 0);
        self.asm.call(Helper::TailCall);
    }
}
