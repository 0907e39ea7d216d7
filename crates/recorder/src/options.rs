//! How to record.

use stackbraid_profile::Clock;

/// A way to take samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// In the kernel, without stopping the target.
    Ebpf,
    /// By stopping each running thread for a moment.
    Ptrace,
}

impl Backend {
    /// Its name in recordings and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ebpf => "ebpf",
            Self::Ptrace => "ptrace",
        }
    }

    /// Odd, so as not to keep step with periodic work.
    pub(crate) fn default_rate(self) -> u32 {
        match self {
            Self::Ebpf => 249,
            Self::Ptrace => 99,
        }
    }
}

/// What the user asked for.
#[derive(Debug, Clone)]
pub struct Options {
    /// `None` takes eBPF where it works, and ptrace elsewhere.
    pub backend: Option<Backend>,
    /// `None` takes the backend's default.
    pub rate_hz: Option<u32>,
    /// Which time to keep.
    pub clock: Clock,
    /// Whether to follow the process's descendants.
    pub subprocesses: bool,
    /// The process is our child, and waits to `exec` the command.
    pub launched: bool,
    /// Whether to find the stacks that allocate.
    pub allocations: bool,
    /// Whether to find the stacks that make a process grow.
    pub memory: bool,
    /// Whether stacks go on into the kernel.
    pub kernel: bool,
    /// Whether each of the collector's pauses is timed, however many there are.
    pub every_pause: bool,
    /// Whether a process's title keeps its command's arguments.
    pub values: bool,
    /// Where to look for debug information first; `None` if none is wanted.
    pub debug_directories: Option<Vec<std::path::PathBuf>>,
}
