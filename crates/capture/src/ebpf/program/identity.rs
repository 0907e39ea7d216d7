//! Which thread was interrupted, and where.

use stackbraid_arch::kernel::PT_REGS_SIZE;

use super::{Listing, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label, Reg};
use crate::ebpf::layout::reads;

/// How deeply our own PID namespace may be nested.
const NAMESPACE_LEVELS: usize = 8;

impl Listing<'_> {
    /// R0 = the `size` bytes of kernel memory at `base + offset`, or 0.
    pub(super) fn kernel_field(&mut self, base: Reg, offset: u64, size: i32) {
        self.asm.address(R3, base, offset);
        self.asm.store(R10, TEMPORARY, 0);
        self.asm.address(R1, R10, TEMPORARY);
        self.asm.mov(R2, size);
        self.asm.call(Helper::ReadKernel);
        self.asm.load(R0, R10, TEMPORARY);
    }

    pub(super) fn identify_thread(&mut self, pid_namespace: u64, done: Label) {
        let (task, kernel) = (R7, self.kernel);
        self.asm.call(Helper::CurrentTask);
        self.asm.mov(task, R0);

        // The user-mode registers, also when the interrupt came in a system call.
        self.asm.mov(R1, task);
        self.asm.call(Helper::UserRegisters);
        self.asm.mov(R3, R0);
        self.asm.address(R1, SCRATCH, scratch!(commit.registers));
        self.asm.mov(R2, PT_REGS_SIZE);
        self.asm.call(Helper::ReadKernel);

        self.kernel_field(task, kernel.task_thread_pointer, 8);
        self.asm.store(SCRATCH, scratch!(reads) as u64 + reads::THREAD_POINTER, R0);

        // A thread that is exiting has given up its memory.
        self.kernel_field(task, kernel.task_mm, 8);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.kernel_field(R0, kernel.mm_start_stack, 8);
        self.asm.store(SCRATCH, scratch!(main_stack_end), R0);

        self.find_ids(task, pid_namespace, done);
    }

    /// A task has an id in each namespace from the first down to its own. We want those in ours.
    fn find_ids(&mut self, task: Reg, pid_namespace: u64, done: Label) {
        let (ids, level, kernel, found) = (R8, R9, self.kernel, self.asm.label());
        self.kernel_field(task, kernel.task_pid, 8);
        self.asm.mov(ids, R0);
        self.asm.mov(level, kernel.pid_numbers);
        for _ in 0..NAMESPACE_LEVELS {
            self.asm.address(R0, ids, level);
            self.kernel_field(R0, kernel.upid_namespace, 8);
            self.kernel_field(R0, kernel.namespace_inode, 4);
            self.asm.constant(R1, pid_namespace);
            self.asm.jump_if(R0, Is::Equal, R1, found);
            self.asm.add(level, kernel.upid_size);
        }
        self.asm.jump(done);

        self.asm.here(found);
        self.asm.add(ids, level);
        self.kernel_field(ids, kernel.upid_number, 4);
        self.asm.store(SCRATCH, scratch!(commit.tid), R0);
        self.kernel_field(task, kernel.task_leader, 8);
        self.kernel_field(R0, kernel.task_pid, 8);
        self.asm.add(R0, level);
        self.kernel_field(R0, kernel.upid_number, 4);
        self.asm.store(SCRATCH, scratch!(commit.pid), R0);
    }
}
