//! The structs that the eBPF program shares with us. Every field is a word.

use bytemuck::{Pod, Zeroable};
use stackbraid_arch::kernel::PT_REGS_SIZE;
use stackbraid_snapshot::links::{
    COPY_OVERHEAD, MAX_BYTES, MAX_COPY, MAX_MARKS, MAX_ROOTS, MAX_RULES, Mark,
};
use stackbraid_snapshot::plan::{
    self, Base, ENVIRONMENT_SIZE, MAX_ENVIRONMENTS, MAX_INTERPRETER_STACK, MAX_READ_LENGTH,
    MAX_READS,
};
use stackbraid_snapshot::{Address, CapturePlan, KernelFrames, WORD};

/// Where the program's argument, a `bpf_perf_event_data`, holds the period of the event that fired.
pub const CONTEXT_PERIOD: u64 = PT_REGS_SIZE;
/// Where it holds the address that a watchpoint watches, or that faulted.
pub const CONTEXT_ADDRESS: u64 = CONTEXT_PERIOD + WORD;

/// A sample is a run of records from one CPU with one time, and ends with its commit.
pub mod kind {
    /// The memory at the header's address.
    pub const MEMORY: u64 = 1;
    /// Environments, each an address and three words.
    pub const ENVIRONMENTS: u64 = 2;
    /// A [`Commit`](super::Commit), then the small reads.
    pub const COMMIT: u64 = 3;
    /// What links led to, each a [`Copied`](super::Copied) and its bytes, padded to whole words.
    pub const COPIES: u64 = 4;
    /// Nothing. It only wakes us.
    pub const WAKE_UP: u64 = 5;
    /// A [`KernelStack`](super::KernelStack).
    pub const KERNEL_STACK: u64 = 16;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Header {
    pub kind: u64,
    pub cpu: u64,
    pub time_ns: u64,
    /// For a commit: the thread's context, or 0.
    pub address: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Commit {
    pub pid: u64,
    pub tid: u64,
    /// The period of the perf event that fired, by which we know the event.
    pub period: u64,
    /// For a watchpoint, whose period is 1: the address that it watches. A switch has 0.
    pub address: u64,
    /// For a page fault at `address`: the bytes that it stands for. Else 0.
    pub faulted_bytes: u64,
    pub registers: [u8; PT_REGS_SIZE as usize],
}

/// `PERF_MAX_STACK_DEPTH`
pub const KERNEL_FRAMES: usize = 127;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct KernelStack {
    /// At a switch: how many times the thread had been given a CPU.
    pub runs: u64,
    /// Leaf first, and then zeros.
    pub addresses: [u64; KERNEL_FRAMES],
}

impl KernelStack {
    pub fn frames(&self) -> KernelFrames {
        let addresses = self.addresses.iter().take_while(|&&address| address != 0);
        KernelFrames::Addresses(addresses.copied().map(Address).collect())
    }
}

/// The keys of the words that all CPUs share with us.
pub mod global {
    pub const LOST_SAMPLES: i32 = 0;
    /// Those that had objects, which count as sent though they never arrived.
    pub const LOST_WITH_OBJECTS: i32 = 1;
    /// We set it to [`WATCHING`]. The next program that runs puts its time there, and wakes us.
    pub const ACTIVITY: i32 = 2;
    pub const COUNT: usize = 3;

    pub const WATCHING: u64 = 1;
}

/// Small reads follow one another, each as its address (0 if it failed), its length and its bytes.
/// Before them stand two words that serve as the pointers of the first reads.
pub mod reads {
    /// Holds 1, since a null pointer is not followed.
    pub const ONE: u64 = 0;
    pub const THREAD_POINTER: u64 = 8;
    pub const FIRST: u64 = 16;
    pub const LENGTH: u64 = 8;
    pub const BYTES: u64 = 16;
    /// Every position keeps its value under this mask.
    pub const POSITION_MASK: u64 = 0x1ff8;

    const _: () = assert!(
        FIRST + super::MAX_READS as u64 * (BYTES + super::MAX_READ_LENGTH) <= POSITION_MASK
    );
}

/// Offsets within the first few frames keep their value under this mask.
pub const WITHIN_FRAME: u64 = 0x3f8;
pub const ENVIRONMENT_ENTRY: u64 = WORD + ENVIRONMENT_SIZE;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Copied {
    pub address: u64,
    pub length: u64,
    pub rule: u64,
}

impl Copied {
    /// Set in `rule` for an object that later samples leave out.
    pub const IS_OBJECT: u64 = 1 << 16;
}

const _: () = assert!(size_of::<Copied>() as u64 == COPY_OVERHEAD);

/// An address from which links are followed. The marked frames come first, or 0 for each.
pub type Root = u64;
pub const ROOT_PLACES: u64 = MAX_MARKS as u64 + MAX_ROOTS;
pub const RECENT_FRAMES: u64 = 1024;
/// A plan's rules, and one that has the links to its roots.
pub const RULES_IN_A_TABLE: u64 = MAX_RULES + 1;

/// One CPU's working memory. Each record is built behind its header, and sent in one piece.
/// The arrays are longer than their contents, so that the verifier accepts the largest offset
/// together with the largest length.
#[repr(C)]
pub struct Scratch {
    pub main_stack_end: u64,
    /// The ring had no room for a part of this sample.
    pub dropped: u64,
    /// What a program for page faults passes to the sample that it sets off.
    pub faulted_bytes: u64,
    pub first_page: u64,
    pub frame_size: u64,
    pub frame_environment: u64,
    pub outermost_flag: u64,
    pub area: u64,
    pub area_end: u64,
    pub leaf_frame: u64,
    pub frames_length: u64,
    pub values_start: u64,
    pub values_length: u64,
    pub environments_length: u64,
    pub frame_code: u64,
    pub marks: [Mark; MAX_MARKS],
    /// The key of the first link of the process's table.
    pub table: u64,
    /// Where the process's objects begin among those that were sent.
    pub seed: u64,
    pub young_tag: u64,
    pub old_tag: u64,
    /// What an old object is sent under: `old_tag`, unless the collector is busy.
    pub tag_for_old: u64,
    pub old_flags: u64,
    /// Of the frame that is being gone through, counted from the root.
    pub depth: u64,
    pub roots_count: u64,
    pub next_root: u64,
    /// The position of the first copy whose links are still to be followed, and which is next.
    pub next_copy: u64,
    pub next_link: u64,
    /// The offset of the first item that this link has not been tried on.
    pub next_item: u64,
    pub target_length: u64,
    pub urgency: i64,
    pub copies_length: u64,
    pub kernel_header: Header,
    pub kernel_stack: KernelStack,
    pub header: Header,
    pub commit: Commit,
    pub reads: [u8; (reads::POSITION_MASK + reads::BYTES + MAX_READ_LENGTH) as usize],
    pub frames_header: Header,
    pub frames: [u8; (MAX_INTERPRETER_STACK + WITHIN_FRAME + WORD) as usize],
    pub values_header: Header,
    pub values: [u8; (MAX_INTERPRETER_STACK + ENVIRONMENT_SIZE) as usize],
    pub environments_header: Header,
    pub environments: [u8; (MAX_ENVIRONMENTS * ENVIRONMENT_ENTRY) as usize],
    pub copies_header: Header,
    pub copies: [u8; (MAX_BYTES + COPY_OVERHEAD + MAX_COPY) as usize],
    pub roots: [Root; ROOT_PLACES as usize + 1],
    /// By depth, the entries among the sent objects of a frame's code and method.
    pub recent: [[u64; 2]; RECENT_FRAMES as usize],
}

/// A fork keeps its parent's stack and `exec` makes a new one, so a plan that is also stored with
/// a pid of 0 passes to forks, and to no other program.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct PlanKey {
    pub main_stack_end: u64,
    pub pid: u64,
}

/// A small read. All but `offset` and `length` are positions among the small reads.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct PlannedRead {
    /// A word that is 0 if the read that holds the pointer failed.
    pub guard: u64,
    pub pointer: u64,
    pub offset: u64,
    pub length: u64,
    pub position: u64,
}

/// A [`CapturePlan`], with the context's fields as positions among the small reads.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Plan {
    pub reads: [PlannedRead; MAX_READS],
    pub reads_length: u64,
    /// 0 if there is no interpreter.
    pub context: u64,
    pub area: u64,
    pub area_words: u64,
    pub frame: u64,
    pub native_anchor: u64,
    pub native_end: u64,
    pub native_size: u64,
    pub frame_size: u64,
    pub frame_top: u64,
    pub frame_environment: u64,
    pub outermost_flag: u64,
    pub frame_code: u64,
    /// The number of the table that has its links; 0 if it has none.
    pub table: u64,
    pub marks: [Mark; MAX_MARKS],
    pub edition: u64,
    pub young_count: u64,
    pub old_count: u64,
    pub old_flags: u64,
    pub collector_state: u64,
    pub busy_bits: u64,
    pub phase_bits: u64,
}

impl From<&CapturePlan> for Plan {
    fn from(source: &CapturePlan) -> Self {
        let mut planned = [PlannedRead::default(); MAX_READS];
        let mut position = reads::FIRST;
        for (index, &plan::Read { base, offset, length }) in source.reads().iter().enumerate() {
            let (guard, pointer, offset) = match base {
                Base::Absolute => (reads::ONE, reads::ONE, offset.wrapping_sub(1)),
                Base::ThreadPointer => (reads::ONE, reads::THREAD_POINTER, offset),
                Base::Pointer { read, at } => {
                    (planned[read].position, planned[read].position + reads::BYTES + at, offset)
                }
            };
            planned[index] = PlannedRead { guard, pointer, offset, length, position };
            position += reads::BYTES + length;
        }
        let plan = Self { reads: planned, reads_length: position, ..Self::default() };
        let Some(interpreter) = source.interpreter else { return plan };
        let context = planned[interpreter.context].position;
        let field = |offset| context + reads::BYTES + offset;
        let plan = Self {
            context,
            area: field(interpreter.area),
            area_words: field(interpreter.area_words),
            frame: field(interpreter.frame),
            native_anchor: field(interpreter.native_anchor),
            native_end: field(interpreter.native_end),
            native_size: field(interpreter.native_size),
            frame_size: interpreter.frame_size,
            frame_top: interpreter.frame_top,
            frame_environment: interpreter.frame_environment,
            outermost_flag: interpreter.outermost_flag,
            frame_code: interpreter.frame_code,
            ..plan
        };
        let Some(links) = &source.links else { return plan };
        let position_of = |at: Address| {
            let is_it = |read: &plan::Read| {
                read.base == Base::Absolute && at.0.wrapping_sub(read.offset) < read.length
            };
            let index =
                source.reads().iter().position(is_it).expect("lifetimes are among the reads");
            planned[index].position + reads::BYTES + (at.0 - source.reads()[index].offset)
        };
        let plan = Self { marks: links.marks, edition: links.edition, ..plan };
        match links.lifetimes {
            Some(lifetimes) => Self {
                young_count: position_of(lifetimes.young_count),
                old_count: position_of(lifetimes.old_count),
                old_flags: lifetimes.old_flags,
                collector_state: position_of(lifetimes.state),
                busy_bits: lifetimes.busy_bits,
                phase_bits: lifetimes.phase_bits,
                ..plan
            },
            // The word that holds 1 says that the collector is always busy.
            None => Self { collector_state: reads::ONE, busy_bits: 1, ..plan },
        }
    }
}
