//! Samples, and the events that a recording holds beside them.

use serde::Serialize;

use crate::{CodeAddress, Collection, HeapReading, Source, SourceFile};

/// Which time a recording keeps.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// Time on and off the CPU.
    #[default]
    Wall,
    /// Time on the CPU only.
    Cpu,
}

/// How much of a stack can be trusted, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    /// It reaches its thread's or fiber's root, with no gap.
    Exact,
    /// The same, but caught inside a call or return: only the leaf may be off.
    Transitional,
    /// It has a gap.
    Partial,
}

/// What a thread was doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// On a CPU.
    Running,
    /// On a CPU, in code that has released the GVL.
    RunningWithoutGvl,
    /// Ready, but preempted or throttled.
    Runnable,
    /// Ready, but another thread has the GVL.
    WaitingForGvl,
    /// Waiting for anything else.
    Blocked,
}

/// What the garbage collector was doing on a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GcPhase {
    /// Finding the live objects.
    Marking,
    /// Freeing the others.
    Sweeping,
    /// Moving objects together.
    Compacting,
    /// Any part of its work, in a runtime whose phases we don't tell apart.
    Collecting,
}

/// The circumstances in which a stack was seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Activity {
    /// What the thread was doing.
    pub state: State,
    /// Whether it owned its Ractor's GVL; `None` where there is none.
    pub holds_gvl: Option<bool>,
    /// Set while the thread was collecting garbage.
    pub gc: Option<GcPhase>,
    /// How much of the stack can be trusted.
    pub quality: Quality,
}

/// What a sample stands for.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Weights {
    /// Timer samples on the CPU.
    pub samples: u64,
    /// Time on the CPU.
    pub cpu_ns: u64,
    /// Time on and off the CPU.
    pub wall_ns: u64,
    /// An estimate of the objects allocated.
    pub allocations: u64,
    /// The memory that it made resident, by touching it first.
    pub memory_bytes: u64,
}

impl std::ops::AddAssign for Weights {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.wall_ns = self.wall_ns.saturating_add(other.wall_ns);
        self.allocations = self.allocations.saturating_add(other.allocations);
        self.memory_bytes = self.memory_bytes.saturating_add(other.memory_bytes);
    }
}

/// Names a thread within one recording, since the kernel uses its ids again.
pub type ThreadKey = u32;

/// Names a request or job within one recording. The first is 1.
pub type RequestKey = u64;

/// Names what a descriptor led to, within one recording.
pub type DescriptorKey = u32;

/// What a sample belongs to, beside its thread.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Labels {
    /// The request or job that the thread was serving.
    pub request: Option<RequestKey>,
    /// The descriptor that the thread was waiting on.
    pub descriptor: Option<DescriptorKey>,
}

/// A timer sample, or an interval that a thread spent in one place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    /// Whose it is.
    pub thread: ThreadKey,
    /// When it began, counted from the start of the recording.
    pub start_ns: u64,
    /// Its circumstances.
    pub activity: Activity,
    /// What it stands for.
    pub weights: Weights,
    /// What it belongs to.
    pub labels: Labels,
}

impl Sample {
    /// The part of it from this time on. A timer sample is in or out; an interval is cut.
    pub fn since(mut self, time_ns: u64) -> Option<Self> {
        let Weights { samples, cpu_ns, wall_ns, .. } = &mut self.weights;
        if self.start_ns < time_ns {
            let left = wall_ns.checked_sub(time_ns - self.start_ns);
            *wall_ns = left.filter(|&left| left > 0 && *samples == 0)?;
            (*cpu_ns, self.start_ns) = (*cpu_ns.min(wall_ns), time_ns);
        }
        Some(self)
    }
}

/// How a recording was made.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Start {
    /// When it began, since the Unix epoch.
    pub unix_ns: u64,
    /// `ebpf` or `ptrace`.
    pub backend: String,
    /// Why a better backend could not be used.
    pub fallback_reason: Option<String>,
    /// Timer samples asked for in each second on the CPU.
    pub rate_hz: u32,
    /// Which time it keeps.
    pub clock: Clock,
    /// Whether allocations were sampled.
    pub allocations: bool,
    /// Whether growth was sampled.
    pub memory: bool,
}

/// A language runtime.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct RuntimeVersion {
    /// Such as `ruby`.
    pub name: String,
    /// Such as `3.4.8`.
    pub version: String,
}

/// A process. A later one with the same key replaces it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Process {
    /// Names it within one recording.
    pub key: u32,
    /// Its id as we saw it.
    pub pid: u32,
    /// What it is called; see [`crate::title`].
    pub title: String,
    /// Its runtime, if it has one that we know.
    pub runtime: Option<RuntimeVersion>,
}

/// A thread. A later one with the same key replaces it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Thread {
    /// What its samples call it.
    pub key: ThreadKey,
    /// Its process's key.
    pub process: u32,
    /// Its kernel thread; `None` for a parked M:N thread.
    pub tid: Option<u32>,
    /// Its name in the runtime, else in the kernel.
    pub name: String,
    /// The Ractor whose GVL it uses.
    pub ractor: Option<u32>,
}

/// A request or job. A later one with the same key replaces it: it is announced before its first
/// sample, when its endpoint is found, about once a second while it lasts, and at its end.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Request {
    /// What its samples call it.
    pub key: RequestKey,
    /// The thread that serves it.
    pub thread: ThreadKey,
    /// Such as `OrdersController#show`; `None` until it is known, which may be never.
    pub endpoint: Option<String>,
    /// When it was first seen, counted from the start of the recording.
    pub start_ns: u64,
    /// How long it has been seen for.
    pub duration_ns: u64,
    /// Its path without the query, if `--values` asked for it.
    pub path: Option<String>,
    /// Whether it has ended.
    pub is_over: bool,
}

/// What a file descriptor leads to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Descriptor {
    /// A socket, and its peer's address.
    Socket(String),
    /// A file or device, and its path.
    File(String),
    /// A pipe, and its path or the kernel's name for it.
    Pipe(String),
}

impl Descriptor {
    /// The address or the path.
    pub fn name(&self) -> &str {
        let (Self::Socket(name) | Self::File(name) | Self::Pipe(name)) = self;
        name
    }
}

/// Why a recording ends that holds one whole run of a command.
pub const COMMAND_EXITED: &str = "the command exited";

/// The end of a recording.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    /// Its length.
    pub duration_ns: u64,
    /// Why it ended, as a clause.
    pub reason: String,
}

/// Whatever a recording holds beside its samples.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The first event.
    Start(Start),
    /// The last event of a recording that was not cut short.
    End(End),
    /// A process appeared or changed.
    Process(Process),
    /// A thread appeared or changed.
    Thread(Thread),
    /// This many timer samples were due and not taken.
    Lost(u64),
    /// Something that the user should know.
    Warning(String),
    /// Debug information for frames anywhere in the recording.
    Source(CodeAddress, Source),
    /// A garbage collection has ended.
    Collection(Collection),
    /// The heap's figures were read.
    Heap(HeapReading),
    /// A file that frames anywhere in the recording name. There is one for each version that ran.
    SourceFile(SourceFile),
    /// A request or job appeared or changed.
    Request(Request),
    /// What the samples with this key waited on. It comes before the first of them.
    Descriptor(DescriptorKey, Descriptor),
}

/// Takes what a recorder yields.
pub trait Sink {
    /// Takes a sample and its stack, root first.
    fn sample(&mut self, sample: &Sample, stack: &[std::rc::Rc<crate::Frame>]);

    /// Takes anything else.
    fn event(&mut self, event: Event);
}
