//! Two small programs that run before and after each page fault, and call the sampling program for
//! the faults that stand for growth.
//!
//! A small page is sampled by its address, so that every fault on it is seen, and memory that is
//! given back and touched again can be told from new memory. A huge page is always sampled.

use std::os::fd::BorrowedFd;

use stackbraid_process::page_size;
use stackbraid_snapshot::WORD;

use super::{Listing, Maps, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Helper, Is, Label, Program, Reg};
use crate::ebpf::btf::KernelOffsets;
use crate::ebpf::layout::CONTEXT_ADDRESS;

/// One small page is sampled in this many bytes of them.
const BYTES_FOR_A_SAMPLE: u64 = 512 << 10;
/// 2⁶⁴ divided by the golden ratio. Its multiples spread evenly, whatever stride a program has.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
/// Threads whose ids are equal modulo this share a count, which at worst hides a huge page.
pub const COUNTS: usize = 1024;

const CONTEXT: Reg = R6;
const ADDRESS: Reg = R7;
/// The thread's place in the map of counts.
const COUNT: Reg = R8;

/// The maps that only these programs use.
#[derive(Clone, Copy)]
pub struct FaultMaps<'a> {
    /// The anonymous pages that each thread's process had as its last fault began.
    pub counts: BorrowedFd<'a>,
    /// Holds the sampling program.
    pub programs: BorrowedFd<'a>,
}

/// Emits the program for the start of a fault.
pub fn emit_before_fault(maps: Maps<'_>, own: FaultMaps<'_>, kernel: &KernelOffsets) -> Program {
    let mut listing = Listing::new(maps, kernel);
    let done = listing.begin_fault(own);
    listing.asm.store(COUNT, 0, R0);

    listing.asm.mov(R1, ADDRESS);
    listing.asm.div(R1, page_size());
    // Or the page of null pointers would be one of them.
    listing.asm.add(R1, 1);
    listing.asm.constant(R2, GOLDEN);
    listing.asm.mul(R1, R2);
    listing.asm.constant(R2, u64::MAX / (BYTES_FOR_A_SAMPLE / page_size()));
    listing.asm.jump_if(R1, Is::Above, R2, done);
    // A page that is there already is being copied on write, which adds nothing to the process.
    listing.probe(ADDRESS);
    listing.asm.jump_if(R0, Is::Equal, 0, done);
    listing.sample_fault(own, BYTES_FOR_A_SAMPLE, done)
}

/// Emits the program for the end of a fault.
pub fn emit_after_fault(maps: Maps<'_>, own: FaultMaps<'_>, kernel: &KernelOffsets) -> Program {
    let mut listing = Listing::new(maps, kernel);
    let done = listing.begin_fault(own);
    // A huge page takes the place of one page of page table entries.
    let small_pages = page_size() / WORD;
    let huge_page = small_pages * page_size();
    // The kernel's count moves in batches of some dozens of pages, and at once for a huge page.
    listing.asm.load(R1, COUNT, 0);
    listing.asm.add(R1, small_pages / 2);
    listing.asm.jump_if(R1, Is::Above, R0, done);
    // Another thread may have moved the count, so both ends of the huge page must be there too.
    listing.asm.and(ADDRESS, -(huge_page as i64));
    for offset in [0, huge_page - 1] {
        listing.asm.address(R0, ADDRESS, offset);
        listing.probe(R0);
        listing.asm.jump_if(R0, Is::Not, 0, done);
    }
    listing.sample_fault(own, huge_page, done)
}

impl Listing<'_> {
    /// Sets the named registers, and R0 = the process's anonymous pages. Returns the program's end.
    fn begin_fault(&mut self, own: FaultMaps<'_>) -> Label {
        let [main, done] = std::array::from_fn(|_| self.asm.label());
        self.asm.function(main);
        self.asm.mov(CONTEXT, R1);
        self.asm.load(ADDRESS, CONTEXT, CONTEXT_ADDRESS);
        self.asm.call(Helper::CurrentIds);
        self.asm.and(R0, COUNTS - 1);
        self.asm.store(R10, TEMPORARY, R0);
        self.look_up(own.counts);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.mov(COUNT, R0);
        match self.kernel.mm_anonymous_pages {
            Some(offset) => {
                self.asm.call(Helper::CurrentTask);
                self.kernel_field(R0, self.kernel.task_mm, 8);
                self.kernel_field(R0, offset, 8);
            }
            None => self.asm.mov(R0, 0),
        }
        done
    }

    /// R0 = 0 if the page at an address is present. Reading it here never brings it in.
    fn probe(&mut self, address: Reg) {
        self.asm.mov(R3, address);
        self.asm.address(R1, R10, TEMPORARY);
        self.asm.mov(R2, 1);
        self.asm.call(Helper::ReadUser);
    }

    /// Tells the sampling program how many bytes its sample stands for, and goes on in that.
    fn sample_fault(mut self, own: FaultMaps<'_>, bytes: u64, done: Label) -> Program {
        self.asm.call(Helper::Cpu);
        self.asm.store(R10, TEMPORARY, R0);
        self.look_up(self.maps.scratch);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.store(R0, scratch!(faulted_bytes), bytes);
        self.asm.mov(R1, CONTEXT);
        self.asm.map(R2, own.programs);
        self.asm.mov(R3, 0);
        self.asm.call(Helper::TailCall);
        self.asm.here(done);
        self.asm.exit_with(0);
        self.asm.finish()
    }
}
