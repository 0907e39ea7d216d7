//! The kernel's own frames. Unless those are wanted, none of these steps emits anything.

use std::mem::offset_of;

use super::{Listing, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label};
use crate::ebpf::layout::{KERNEL_FRAMES, KernelStack, kind};

const ADDRESSES: usize = scratch!(kernel_stack) + offset_of!(KernelStack, addresses);

impl Listing<'_> {
    /// A program's first step, since it needs the context, which it leaves in R1. A thread that was
    /// in user mode has no frames.
    pub(super) fn walk_kernel_stack(&mut self, done: Label) {
        if self.maps.kernel_stacks.is_none() {
            return;
        }
        let context = R6;
        self.asm.mov(context, R1);
        self.asm.call(Helper::Cpu);
        self.asm.store(R10, TEMPORARY, R0);
        self.look_up(self.maps.scratch);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.mov(R1, context);
        self.asm.address(R2, R0, ADDRESSES);
        self.asm.mov(R3, size_of::<[u64; KERNEL_FRAMES]>());
        self.asm.mov(R4, 0);
        self.asm.call(Helper::Stack);
        self.asm.mov(R1, context);
    }

    /// Sends them as a part of this sample.
    pub(super) fn send_kernel_stack(&mut self) {
        if self.maps.kernel_stacks.is_none() {
            return;
        }
        let in_user_mode = self.asm.label();
        self.asm.load(R3, SCRATCH, ADDRESSES);
        self.asm.jump_if(R3, Is::Equal, 0, in_user_mode);
        self.asm.address(R2, SCRATCH, scratch!(kernel_header));
        self.fill_header(R2, kind::KERNEL_STACK, R3);
        self.asm.mov(R3, size_of::<KernelStack>());
        self.send();
        self.asm.here(in_user_mode);
    }

    /// Keeps them as those with which the thread in R7 has left its CPU.
    pub(super) fn keep_kernel_stack(&mut self, task_runs: u64) {
        let Some(stacks) = self.maps.kernel_stacks else { return };
        self.kernel_field(R7, task_runs, 8);
        self.asm.store(SCRATCH, scratch!(kernel_stack) + offset_of!(KernelStack, runs), R0);
        self.asm.load(R1, SCRATCH, scratch!(commit.tid));
        self.asm.store(R10, TEMPORARY, R1);
        self.asm.map(R1, stacks);
        self.asm.address(R2, R10, TEMPORARY);
        self.asm.address(R3, SCRATCH, scratch!(kernel_stack));
        self.asm.mov(R4, 0);
        self.asm.call(Helper::MapUpdate);
    }
}
