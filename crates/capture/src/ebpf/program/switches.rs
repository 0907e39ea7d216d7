//! A second, small program. It runs as a thread leaves its CPU, and notes the thread's registers,
//! which `/proc` shows only while it sleeps.

use std::mem::offset_of;
use std::os::fd::BorrowedFd;

use bytemuck::{Pod, Zeroable};
use stackbraid_arch::kernel::PT_REGS_SIZE;

use super::{Listing, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Helper;
use crate::ebpf::assembler::Reg::*;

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

/// On the program's stack, below what all steps share.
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
}
