//! Taking [`Snapshot`]s of threads, by eBPF or by ptrace, as a [`CapturePlan`] directs.
//! Nothing here knows a runtime.

mod copy;
pub mod ebpf;
pub mod image;
mod libraries;
mod links;
mod perf;
mod pinned;
mod privileges;
pub mod ptrace;
mod ring;
mod ticks;
mod watchpoints;

pub use copy::{StackEnds, copy, copy_waiting};
pub use libraries::Libraries;
pub use links::note_sent;
pub use perf::unless_ended;
pub use privileges::{Denial, Privileges};
use stackbraid_process::{Mapping, Process, Schedule};
use stackbraid_snapshot::{Address, CapturePlan, KernelFrames, Pid, Registers, Snapshot, Tid};
pub use ticks::{Ticks, next_check};
pub use watchpoints::{Watchpoint, Watchpoints, Write};

/// What to sample, and how often.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The process to start from.
    pub root: Process,
    /// It is our child, and waits to `exec` the command.
    pub launched: bool,
    /// Whether its descendants are followed too.
    pub subprocesses: bool,
    /// The CPU time between two samples of a thread.
    pub period_ns: u64,
    /// Whether time off the CPU is kept.
    pub waits: bool,
}

impl Settings {
    /// The processes that are to be followed, as they are now.
    pub fn processes(&self) -> Vec<Process> {
        if self.subprocesses { self.root.family() } else { vec![self.root] }
    }
}

/// Something that happened to a thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    /// Its process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// When, on the monotonic clock.
    pub time_ns: u64,
    /// What.
    pub kind: EventKind,
}

/// The CPU time that a sample stands for, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SampledCpu {
    /// The thread ran for this long since its last sample, though not all of it here.
    Estimated(u64),
    /// It spent this long falling asleep and being woken, in waits like this one.
    Switching(u64),
}

impl SampledCpu {
    /// Of either kind.
    pub fn ns(self) -> u64 {
        let (Self::Estimated(ns) | Self::Switching(ns)) = self;
        ns
    }
}

/// What can happen to a thread. All but samples may be reported twice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EventKind {
    /// It was sampled on a CPU.
    Sampled(SampledCpu),
    /// It was copied as it waited for a CPU.
    Queued {
        /// Why it had none.
        wait: Wait,
        /// The time that the copy stands for.
        wall_ns: u64,
    },
    /// It was sampled as it fell asleep; see [`Sampler::sample_next_sleep`].
    FellAsleep,
    /// The copy before this event held it up.
    Paused {
        /// For how long.
        wall_ns: u64,
    },
    /// It was sampled as it wrote to this word; see [`Sampler::trigger`].
    Triggered(Address),
    /// It was sampled as it touched a page that was not resident.
    Touched {
        /// The page. Each later time that it is touched anew is sampled too.
        page: Address,
        /// The memory that the sample stands for.
        bytes: u64,
    },
    /// It began.
    Started {
        /// The process that started it: its own, unless this is a fork.
        parent: Pid,
    },
    /// It ended.
    Ended,
    /// Its process now runs another program.
    Exec,
    /// Its process mapped code.
    Mapped(Mapping),
    /// Its process has no plan, and may have mapped code that was not reported.
    MayHaveMapped,
    /// It got this name in the kernel.
    Renamed(String),
}

/// Why a thread is not on a CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// It sleeps.
    Asleep,
    /// Its sleep is over, and it has not run since.
    Woken,
    /// It was made to give up its CPU.
    Preempted,
}

/// How a thread left its CPU.
#[derive(Debug, Clone, Copy)]
pub struct SwitchedOut {
    /// When, on the monotonic clock.
    pub time_ns: u64,
    /// Whether it would have run on.
    pub was_preempted: bool,
    /// Where it will go on.
    pub registers: Registers,
}

/// What a sampler could not deliver.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Losses {
    /// Samples that were due.
    pub samples: u64,
    /// Whether other events were lost, so that mappings and threads must be listed again.
    pub events: bool,
    /// What the user should know. It may have been said before.
    pub warnings: Vec<String>,
}

/// A backend. It works in rounds, each of which yields events in order of time.
pub trait Sampler {
    /// Sets what is copied from a process, and from its forks, until it runs another program. It is
    /// called for each process that has a runtime.
    fn set_plan(&mut self, process: Process, plan: &CapturePlan);

    /// Tells a backend that would otherwise have to stop a process's first thread to learn this.
    fn set_thread_pointer(&mut self, _process: Process, _thread_pointer: Address) {}

    /// Takes a sample whenever the thread writes to this word. It takes one of the thread's four
    /// debug registers, and needs eBPF.
    fn trigger(&mut self, _tid: Tid, _at: Address) -> std::io::Result<Watchpoint> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    /// Samples for only this share of the time, with more weight, where that costs the target less.
    fn set_duty(&mut self, _share: f64) {}

    /// The most CPU time that a thread's next sample may stand for.
    fn longest_sample_ns(&self) -> u64;

    /// How a thread with these totals left its CPU, if it has none now. A backend that can't tell
    /// yields [`EventKind::Queued`] in its place.
    fn switched_out(&self, _tid: Tid, _schedule: Schedule) -> Option<SwitchedOut> {
        None
    }

    /// Has a thread sampled as its next sleep begins, and says whether the backend can do that.
    fn sample_next_sleep(&self, _tid: Tid) -> bool {
        false
    }

    /// The kernel's frames of a thread that is off the CPU with these totals, if those are wanted.
    fn kernel_frames(&self, _tid: Tid, _schedule: Schedule) -> KernelFrames {
        KernelFrames::None
    }

    /// Has the [`alarm`](Self::alarm) ring when a thread is next sampled or leaves its CPU, and says
    /// whether the backend can do that.
    fn watch_for_activity(&mut self) -> bool {
        false
    }

    /// When that happened, if it has. It must be asked after [`begin_round`](Self::begin_round).
    fn take_activity_ns(&mut self) -> Option<u64> {
        None
    }

    /// Starts a round, and tells what was lost since the last.
    fn begin_round(&mut self) -> Losses;

    /// The round's next event. A sample's contents are put in `snapshot`.
    fn next_event(&mut self, snapshot: &mut Snapshot) -> Option<Event>;

    /// Ends the round. Returns when the next should begin at the latest, on the monotonic clock.
    fn end_round(&mut self) -> u64;

    /// A file that becomes readable when a thread or a process begins, since it has no watchpoints
    /// until the next round.
    fn alarm(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        None
    }
}
