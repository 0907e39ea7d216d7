//! The program and its maps, in the kernel and not yet attached to anything.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use super::bpf::{self, Map, MapKind};
use super::btf::{self, KernelOffsets};
use super::faults::Faults;
use super::layout::{KernelStack, Plan, PlanKey, Scratch, global};
use super::link_tables::LinkTables;
use super::program::{self, Maps};
use super::switches::Switches;
use crate::perf::online_cpus;
use crate::ring::SampleRing;
use crate::{Denial, Privileges};

/// The ring has room for a few hundred milliseconds of deep stacks from every CPU, within these sizes.
const RING_BYTES_PER_HZ: usize = 16 << 10;
const SMALLEST_RING: usize = 8 << 20;
const LARGEST_RING: usize = 16 << 20;
const MAX_PLANS: usize = 8192;
/// Of the threads that switched last. `/proc` has those of the others.
const MAX_KERNEL_STACKS: usize = 2048;
const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

/// Why eBPF can't be used.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// We lack a capability, or seccomp forbids the calls.
    #[error("no permission to use eBPF: {0}")]
    Denied(Denial),
    /// No privilege would help.
    #[error("the kernel is too old for eBPF: it lacks bpf_task_pt_regs, which Linux 5.15 added")]
    TooOld,
    /// The kernel does not describe its structs.
    #[error(
        "the kernel has no usable {KERNEL_BTF}; eBPF needs one built with CONFIG_DEBUG_INFO_BTF"
    )]
    NoBtf,
    /// The buffers could not be had.
    #[error("too little locked memory for eBPF's buffers; raise `ulimit -l`, or add CAP_IPC_LOCK")]
    NoMemory,
    /// There is one descriptor for each thread and CPU.
    #[error("too many threads for the limit on open files; raise `ulimit -n`")]
    NoDescriptors,
    /// Anything else.
    #[error("the kernel refused the eBPF program ({0})")]
    Refused(io::Error),
}

impl From<io::Error> for Unavailable {
    fn from(error: io::Error) -> Self {
        let privileges = Privileges::now();
        if let Some(denial) = privileges.explain(&error) {
            return Self::Denied(privileges.lack_for_ebpf().unwrap_or(denial));
        }
        match error.kind() {
            io::ErrorKind::OutOfMemory => Self::NoMemory,
            _ if error.raw_os_error() == Some(nix::libc::EMFILE) => Self::NoDescriptors,
            _ => Self::Refused(error),
        }
    }
}

fn describe_kernel() -> Result<KernelOffsets, Unavailable> {
    let btf = fs::read(KERNEL_BTF).map_err(|_| Unavailable::NoBtf)?;
    if !btf::has_newest_helper(&btf) {
        return Err(Unavailable::TooOld);
    }
    KernelOffsets::from_btf(&btf).ok_or(Unavailable::NoBtf)
}

/// Whether the kernel has what the program needs, whatever our privileges are.
pub fn check_kernel() -> Result<(), Unavailable> {
    describe_kernel().map(drop)
}

/// The loaded program.
pub struct Loaded {
    pub(super) program: OwnedFd,
    pub(super) switches: Option<Switches>,
    pub(super) kernel_stacks: Option<Map>,
    pub(super) faults: Option<Faults>,
    pub(super) plans: Map,
    pub(super) link_tables: LinkTables,
    pub(super) globals: Map,
    pub(super) ring: SampleRing,
    pub(super) ring_map: Map,
    pub(super) cpus: Vec<usize>,
}

impl Loaded {
    /// Loads the program, for up to this many samples a second on each CPU. With `memory`, it
    /// also samples the page faults by which a process grows. With `kernel_frames`, it walks the kernel's stack.
    pub fn new(rate_hz: u32, memory: bool, kernel_frames: bool) -> Result<Self, Unavailable> {
        let kernel = describe_kernel()?;
        let globals = Map::new(MapKind::Array, size_of::<u32>(), size_of::<u64>(), global::COUNT)?;
        let cpus = online_cpus()?;
        let cpu_count = cpus.last().map_or(1, |last| last + 1);
        // The kernel's own per-CPU arrays can't hold values this large.
        let scratch = Map::new(MapKind::Array, size_of::<u32>(), size_of::<Scratch>(), cpu_count)?;
        let plans = Map::new(MapKind::LruHash, size_of::<PlanKey>(), size_of::<Plan>(), MAX_PLANS)?;
        let wanted = rate_hz as usize * cpus.len() * RING_BYTES_PER_HZ;
        let ring_size = wanted.clamp(SMALLEST_RING, LARGEST_RING).next_power_of_two();
        let ring = Map::new(MapKind::Ring, 0, 0, ring_size)?;
        let link_tables = LinkTables::new()?;
        let stacks = || {
            Map::new(
                MapKind::LruHash,
                size_of::<u64>(),
                size_of::<KernelStack>(),
                MAX_KERNEL_STACKS,
            )
        };
        let kernel_stacks = kernel_frames.then(stacks).transpose()?;
        let maps = Maps {
            scratch: scratch.as_fd(),
            plans: plans.as_fd(),
            links: link_tables.links.as_fd(),
            sent: link_tables.sent.as_fd(),
            ring: ring.as_fd(),
            globals: globals.as_fd(),
            kernel_stacks: kernel_stacks.as_ref().map(Map::as_fd),
        };
        let pid_namespace = fs::metadata("/proc/self/ns/pid")?.ino();
        let program = bpf::load(&program::emit(maps, &kernel, pid_namespace))?;
        let faults = memory.then(|| Faults::load(program.as_fd(), maps, &kernel)).transpose()?;
        let switches = Switches::load(program.as_fd(), maps, &kernel, pid_namespace)?;
        let (ring, ring_map) = (SampleRing::new(ring.as_fd(), ring_size)?, ring);
        Ok(Self {
            program,
            faults,
            switches,
            kernel_stacks,
            ring,
            ring_map,
            plans,
            link_tables,
            globals,
            cpus,
        })
    }
}
