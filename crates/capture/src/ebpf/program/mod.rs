//! The eBPF program. It runs in the interrupt that a perf event raises, so the thread stands still
//! without being stopped. It does what [`copy`](crate::copy()) does from outside.

/// The offset of a field in the scratch memory.
macro_rules! scratch {
    ($($field:tt)+) => { std::mem::offset_of!(crate::ebpf::layout::Scratch, $($field)+) };
}

/// The offset of a field in the plan.
macro_rules! plan {
    ($field:ident) => {
        std::mem::offset_of!(crate::ebpf::layout::Plan, $field)
    };
}

mod faults;
mod identity;
mod interpreter;
mod kernel_stack;
mod links;
mod loops;
mod native;
mod switches;

use std::mem::offset_of;
use std::os::fd::BorrowedFd;

use stackbraid_snapshot::plan::{MAX_READ_LENGTH, MAX_READS};

pub use self::faults::{COUNTS, FaultMaps, emit_after_fault, emit_before_fault};
use self::loops::Loop;
pub use self::switches::{Switch, SwitchMaps, WANTED_PLACES};
use super::assembler::Reg::*;
use super::assembler::{Assembler, Helper, Is, Label, Program, Reg};
use super::btf::KernelOffsets;
use super::layout::{
    CONTEXT_ADDRESS, CONTEXT_PERIOD, Commit, Header, PlannedRead, global, kind, reads,
};

/// This CPU's scratch memory, throughout.
const SCRATCH: Reg = R6;
/// The process's plan, once it is found.
const PLAN: Reg = R7;

/// On the program's stack: two words for a map's key or a value read.
const TEMPORARY: i32 = -16;

/// Waking us for each sample would double what the target pays.
const NO_WAKEUP: i32 = 1;
const FORCE_WAKEUP: i32 = 2;

/// The maps that the program uses.
#[derive(Clone, Copy)]
pub struct Maps<'a> {
    pub scratch: BorrowedFd<'a>,
    pub plans: BorrowedFd<'a>,
    pub links: BorrowedFd<'a>,
    pub sent: BorrowedFd<'a>,
    pub ring: BorrowedFd<'a>,
    pub globals: BorrowedFd<'a>,
    /// Each thread's as it left its CPU; `None` if the kernel's frames are not wanted.
    pub kernel_stacks: Option<BorrowedFd<'a>>,
}

struct Listing<'a> {
    asm: Assembler,
    maps: Maps<'a>,
    kernel: &'a KernelOffsets,
    copy_page: Loop,
    copy_environments: Loop,
    link_step: Loop,
}

/// Emits the program. Ids are reported as the PID namespace with this inode sees them.
pub fn emit(maps: Maps<'_>, kernel: &KernelOffsets, pid_namespace: u64) -> Program {
    let mut listing = Listing::new(maps, kernel);
    let [main, no_plan, no_context, commit, done] = std::array::from_fn(|_| listing.asm.label());

    listing.asm.function(main);
    listing.walk_kernel_stack(done);
    listing.find_scratch(done);
    listing.report_activity();
    listing.identify_thread(pid_namespace, done);
    listing.send_kernel_stack();
    listing.find_plan(no_plan);
    listing.small_reads();
    listing.find_context(no_context);
    listing.copy_runtime_native_stack();
    listing.copy_interpreter_stacks();
    listing.asm.load(R9, PLAN, plan!(reads_length));
    listing.asm.jump(commit);

    listing.asm.here(no_context);
    listing.asm.here(no_plan);
    listing.copy_plain_native_stack();
    listing.asm.mov(R9, reads::FIRST);

    listing.asm.here(commit);
    listing.commit(done);
    listing.asm.here(done);
    // Zero tells perf to record nothing itself.
    listing.asm.exit_with(0);

    listing.copy_page_body();
    listing.copy_environments_body();
    listing.link_step_body();
    listing.asm.finish()
}

/// Emits the program that keeps each thread's latest [`Switch`] in a map.
pub fn emit_for_switches(
    maps: Maps<'_>,
    own: SwitchMaps<'_>,
    kernel: &KernelOffsets,
    pid_namespace: u64,
) -> Option<Program> {
    let mut listing = Listing::new(maps, kernel);
    let [main, done] = std::array::from_fn(|_| listing.asm.label());
    listing.asm.function(main);
    listing.asm.store(R10, switches::SAVED_CONTEXT, R1);
    listing.walk_kernel_stack(done);
    listing.find_scratch(done);
    listing.report_activity();
    listing.identify_thread(pid_namespace, done);
    listing.keep_kernel_stack(kernel.task_runs?);
    listing.note_switch(own.latest, kernel.task_runs?);
    listing.sample_if_wanted(own, done);
    listing.asm.here(done);
    listing.asm.exit_with(0);
    Some(listing.asm.finish())
}

impl<'a> Listing<'a> {
    fn new(maps: Maps<'a>, kernel: &'a KernelOffsets) -> Self {
        let mut asm = Assembler::default();
        let [copy_page, copy_environments, link_step] =
            std::array::from_fn(|_| Loop::new(&mut asm));
        Self { asm, maps, kernel, copy_page, copy_environments, link_step }
    }

    /// R0 = the value of the key in `TEMPORARY`, or null.
    fn look_up(&mut self, map: BorrowedFd<'_>) {
        self.asm.map(R1, map);
        self.asm.address(R2, R10, TEMPORARY);
        self.asm.call(Helper::MapLookup);
    }

    fn find_scratch(&mut self, done: Label) {
        self.asm.load(R9, R1, CONTEXT_PERIOD);
        self.asm.load(R7, R1, CONTEXT_ADDRESS);
        self.asm.call(Helper::Cpu);
        self.asm.mov(R8, R0);
        self.asm.store(R10, TEMPORARY, R8);
        self.look_up(self.maps.scratch);
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.mov(SCRATCH, R0);
        self.asm.store(SCRATCH, scratch!(header.kind), kind::COMMIT);
        self.asm.store(SCRATCH, scratch!(header.cpu), R8);
        self.asm.store(SCRATCH, scratch!(header.address), 0);
        self.asm.store(SCRATCH, scratch!(commit.period), R9);
        self.asm.store(SCRATCH, scratch!(commit.address), R7);
        self.asm.load(R1, SCRATCH, scratch!(faulted_bytes));
        self.asm.store(SCRATCH, scratch!(commit.faulted_bytes), R1);
        self.asm.store(SCRATCH, scratch!(faulted_bytes), 0);
        self.asm.store(SCRATCH, scratch!(dropped), 0);
        self.asm.store(SCRATCH, scratch!(urgency), 0);
        self.asm.store(SCRATCH, scratch!(copies_length), 0);
        self.asm.store(SCRATCH, scratch!(reads) as u64 + reads::ONE, 1);
        self.asm.call(Helper::Time);
        self.asm.store(SCRATCH, scratch!(header.time_ns), R0);
    }

    fn report_activity(&mut self) {
        let unwatched = self.asm.label();
        self.asm.store(R10, TEMPORARY, global::ACTIVITY);
        self.look_up(self.maps.globals);
        self.asm.jump_if(R0, Is::Equal, 0, unwatched);
        self.asm.load(R1, R0, 0);
        self.asm.jump_if(R1, Is::Not, global::WATCHING, unwatched);
        self.asm.load(R1, SCRATCH, scratch!(header.time_ns));
        self.asm.store(R0, 0, R1);
        self.asm.store(SCRATCH, scratch!(header.kind), kind::WAKE_UP);
        self.asm.address(R2, SCRATCH, scratch!(header));
        self.asm.mov(R3, 0);
        self.asm.mov(R4, FORCE_WAKEUP);
        self.send_with_flags();
        self.asm.store(SCRATCH, scratch!(header.kind), kind::COMMIT);
        self.asm.here(unwatched);
    }

    fn find_plan(&mut self, no_plan: Label) {
        let found = self.asm.label();
        self.asm.load(R1, SCRATCH, scratch!(main_stack_end));
        self.asm.store(R10, TEMPORARY, R1);
        self.asm.load(R1, SCRATCH, scratch!(commit.pid));
        self.asm.store(R10, TEMPORARY + 8, R1);
        self.look_up(self.maps.plans);
        self.asm.jump_if(R0, Is::Not, 0, found);
        self.asm.store(R10, TEMPORARY + 8, 0);
        self.look_up(self.maps.plans);
        self.asm.jump_if(R0, Is::Equal, 0, no_plan);
        self.asm.here(found);
        self.asm.mov(PLAN, R0);
    }

    /// `to` + `scratch!(reads)` = the address of the position that the plan holds at `field`.
    fn position(&mut self, to: Reg, field: usize) {
        self.asm.load(to, PLAN, field);
        // A mask, unlike a comparison, leaves the verifier one path to follow.
        self.asm.and(to, reads::POSITION_MASK);
        self.asm.add(to, SCRATCH);
    }

    /// `to` = the word among the small reads whose position the plan holds at `field`.
    fn planned_word(&mut self, to: Reg, field: usize) {
        self.position(to, field);
        self.asm.load(to, to, scratch!(reads));
    }

    fn small_reads(&mut self) {
        let all_read = self.asm.label();
        for index in 0..MAX_READS {
            let read = plan!(reads) + index * size_of::<PlannedRead>();
            let (entry, address, next) = (R8, R9, self.asm.label());
            self.asm.load(R2, PLAN, read + offset_of!(PlannedRead, length));
            self.asm.and(R2, MAX_READ_LENGTH);
            self.asm.jump_if(R2, Is::Equal, 0, all_read);
            self.position(entry, read + offset_of!(PlannedRead, position));
            self.asm.add(entry, scratch!(reads));
            self.asm.store(entry, 0, 0);
            self.asm.store(entry, reads::LENGTH, R2);
            self.planned_word(R1, read + offset_of!(PlannedRead, guard));
            self.asm.jump_if(R1, Is::Equal, 0, next);
            self.planned_word(address, read + offset_of!(PlannedRead, pointer));
            self.asm.jump_if(address, Is::Equal, 0, next);
            self.asm.load(R1, PLAN, read + offset_of!(PlannedRead, offset));
            self.asm.add(address, R1);
            self.asm.address(R1, entry, reads::BYTES);
            self.asm.mov(R3, address);
            self.asm.call(Helper::ReadUser);
            self.asm.jump_if(R0, Is::Not, 0, next);
            self.asm.store(entry, 0, address);
            self.asm.here(next);
        }
        self.asm.here(all_read);
    }

    fn find_context(&mut self, no_context: Label) {
        self.asm.load(R1, PLAN, plan!(context));
        self.asm.jump_if(R1, Is::Equal, 0, no_context);
        self.planned_word(R1, plan!(context));
        self.asm.jump_if(R1, Is::Equal, 0, no_context);
        self.asm.store(SCRATCH, scratch!(header.address), R1);
        self.planned_word(R1, plan!(area));
        self.asm.store(SCRATCH, scratch!(area), R1);
        self.planned_word(R2, plan!(area_words));
        self.asm.mul(R2, 8);
        self.asm.add(R2, R1);
        self.asm.store(SCRATCH, scratch!(area_end), R2);
    }

    /// Fills the header that `header` points at, for a part of this sample. Overwrites R1.
    fn fill_header(&mut self, header: Reg, kind: u64, address: Reg) {
        self.asm.store(header, offset_of!(Header, kind), kind);
        self.asm.store(header, offset_of!(Header, address), address);
        for field in [offset_of!(Header, cpu), offset_of!(Header, time_ns)] {
            self.asm.load(R1, SCRATCH, scratch!(header) + field);
            self.asm.store(header, field, R1);
        }
    }

    /// Sends the header that R2 points at, and the R3 bytes behind it.
    fn send(&mut self) {
        self.asm.mov(R4, NO_WAKEUP);
        self.send_with_flags();
    }

    /// The same, with the flags in R4.
    fn send_with_flags(&mut self) {
        self.asm.map(R1, self.maps.ring);
        self.asm.add(R3, size_of::<Header>());
        self.asm.call(Helper::RingOutput);
        self.asm.load(R1, SCRATCH, scratch!(dropped));
        self.asm.or(R1, R0);
        self.asm.store(SCRATCH, scratch!(dropped), R1);
    }

    /// Ends the sample with R9 bytes of small reads, or counts it as lost.
    fn commit(&mut self, done: Label) {
        let (lost, can_wait) = (self.asm.label(), self.asm.label());
        self.asm.load(R1, SCRATCH, scratch!(dropped));
        self.asm.jump_if(R1, Is::Not, 0, lost);
        self.asm.address(R2, SCRATCH, scratch!(header));
        self.asm.and(R9, reads::POSITION_MASK);
        self.asm.address(R3, R9, size_of::<Commit>());
        self.asm.mov(R4, NO_WAKEUP);
        self.asm.load(R1, SCRATCH, scratch!(urgency));
        self.asm.jump_if(R1, Is::Not, 1, can_wait);
        self.asm.mov(R4, FORCE_WAKEUP);
        self.asm.here(can_wait);
        self.send_with_flags();
        self.asm.jump_if(R0, Is::Equal, 0, done);
        self.asm.here(lost);
        self.count_loss(global::LOST_SAMPLES, done);
        self.asm.load(R1, SCRATCH, scratch!(copies_length));
        self.asm.jump_if(R1, Is::Equal, 0, done);
        self.count_loss(global::LOST_WITH_OBJECTS, done);
    }

    fn count_loss(&mut self, key: i32, missing: Label) {
        self.asm.store(R10, TEMPORARY, key);
        self.look_up(self.maps.globals);
        self.asm.jump_if(R0, Is::Equal, 0, missing);
        self.asm.mov(R1, 1);
        self.asm.atomic_add(R0, R1);
    }
}
