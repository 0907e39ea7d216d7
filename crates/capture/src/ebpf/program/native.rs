//! Copying the native stack. It goes page by page, because a read fails as a whole if one page was
//! never touched, and straight into the ring, so that it is copied once.

use stackbraid_arch::abi::RED_ZONE;
use stackbraid_arch::kernel::PT_REGS_SP;
use stackbraid_snapshot::plan::{FOREIGN_STACK, LARGEST_TLS, MAX_NATIVE_STACK, ROOT_FRAMES};
use stackbraid_snapshot::{PAGE_SIZE, WORD};

use super::{Listing, NO_WAKEUP, SCRATCH};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Reg};
use crate::ebpf::layout::{Header, kind, reads};

/// The range that [`Listing::copy_range`] copies.
const START: Reg = R8;
const END: Reg = R9;
const THREAD_POINTER: u64 = scratch!(reads) as u64 + reads::THREAD_POINTER;

impl Listing<'_> {
    fn start_at_stack_pointer(&mut self) {
        self.asm.load(START, SCRATCH, scratch!(commit.registers) as u64 + PT_REGS_SP);
        self.asm.sub(START, RED_ZONE);
    }

    pub(super) fn copy_plain_native_stack(&mut self) {
        self.start_at_stack_pointer();
        self.asm.address(END, START, MAX_NATIVE_STACK);
        self.copy_range();
    }

    /// Sets `END` to the end of the runtime's stack, and goes on only if `START` lies in it.
    fn unless_on_runtime_stack(&mut self, otherwise: crate::ebpf::assembler::Label) {
        self.planned_word(END, plan!(native_end));
        self.planned_word(R2, plan!(native_size));
        self.asm.mul(R2, 2);
        self.asm.mov(R1, END);
        self.asm.sub(R1, START);
        self.asm.jump_if(R1, Is::Above, R2, otherwise);
        self.asm.add(END, ROOT_FRAMES);
    }

    pub(super) fn copy_runtime_native_stack(&mut self) {
        let [foreign, own, root, copied] = std::array::from_fn(|_| self.asm.label());
        self.start_at_stack_pointer();
        self.unless_on_runtime_stack(foreign);
        self.asm.jump(own);

        self.asm.here(foreign);
        self.asm.address(END, START, FOREIGN_STACK);
        self.copy_range();
        self.planned_word(START, plan!(native_anchor));
        self.asm.jump_if(START, Is::Equal, 0, root);
        self.unless_on_runtime_stack(root);
        self.asm.sub(START, FOREIGN_STACK);

        self.asm.here(own);
        self.copy_range();

        // The area may lie on the native stack, below the frames that started the thread.
        self.asm.here(root);
        self.asm.load(START, SCRATCH, scratch!(area_end));
        self.asm.load(R1, SCRATCH, THREAD_POINTER);
        self.asm.sub(R1, START);
        self.asm.jump_if(R1, Is::AtLeast, LARGEST_TLS, copied);
        self.asm.address(END, START, ROOT_FRAMES);
        self.copy_range();
        self.asm.here(copied);
    }

    /// Copies the pages from `START` to `END`, or to the end of a stack if that comes first.
    fn copy_range(&mut self) {
        let length = R1;
        self.asm.and(START, -(PAGE_SIZE as i32));
        self.asm.store(SCRATCH, scratch!(first_page), START);
        self.asm.mov(length, END);
        self.asm.sub(length, START);
        for limit in [THREAD_POINTER, scratch!(main_stack_end) as u64] {
            self.asm.load(R2, SCRATCH, limit);
            self.asm.add(R2, WORD);
            self.asm.sub(R2, START);
            self.asm.at_most(length, R2);
        }
        self.asm.at_most(length, MAX_NATIVE_STACK);
        self.asm.add(length, PAGE_SIZE - 1);
        self.asm.div(length, PAGE_SIZE);
        self.repeat(self.copy_page);
    }

    /// Copies the page whose index is R1.
    pub(super) fn copy_page_body(&mut self) {
        let (page, record) = (R7, R8);
        let [full, unreadable] = std::array::from_fn(|_| self.asm.label());
        self.loop_body(self.copy_page);
        self.asm.mul(R1, PAGE_SIZE);
        self.asm.load(page, SCRATCH, scratch!(first_page));
        self.asm.add(page, R1);

        self.asm.map(R1, self.maps.ring);
        self.asm.mov(R2, size_of::<Header>() + PAGE_SIZE as usize);
        self.asm.mov(R3, 0);
        self.asm.call(Helper::RingReserve);
        self.asm.jump_if(R0, Is::Equal, 0, full);
        self.asm.mov(record, R0);
        self.fill_header(record, kind::MEMORY, page);
        self.asm.address(R1, record, size_of::<Header>());
        self.asm.mov(R2, PAGE_SIZE);
        self.asm.mov(R3, page);
        self.asm.call(Helper::ReadUser);
        self.asm.mov(R1, record);
        self.asm.mov(R2, NO_WAKEUP);
        self.asm.jump_if(R0, Is::Not, 0, unreadable);
        self.asm.call(Helper::RingSubmit);
        self.asm.exit_with(0);

        self.asm.here(unreadable);
        self.asm.call(Helper::RingDiscard);
        self.asm.exit_with(0);

        self.asm.here(full);
        self.asm.store(SCRATCH, scratch!(dropped), 1);
        self.asm.exit_with(1);
    }
}
