//! Why a recording can't begin.

use stackbraid_capture::ebpf::Unavailable;
use stackbraid_capture::ptrace::StopError;

/// Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The process can't be read.
    #[error(transparent)]
    Program(#[from] stackbraid_program::Error),
    /// eBPF was asked for.
    #[error("{0}; `--backend ptrace` does without it")]
    Ebpf(Unavailable),
    /// ptrace was asked for, or was all that was left.
    #[error(transparent)]
    Ptrace(#[from] StopError),
    /// Allocations were asked for, without eBPF.
    #[error("--allocations needs the eBPF backend; {0}")]
    AllocationsNeedEbpf(String),
    /// So was growth. ptrace hears of no page fault.
    #[error(
        "--memory needs the eBPF backend; {0}. Without it, `stackbraid heap` says what holds the memory"
    )]
    MemoryNeedsEbpf(String),
    /// So were the kernel's frames. ptrace stops a thread only as it leaves the kernel.
    #[error("--kernel needs the eBPF backend; {0}")]
    KernelNeedsEbpf(String),
}

// `#[from]` would make it the source too, and the reason would be printed twice.
impl From<Unavailable> for Error {
    fn from(reason: Unavailable) -> Self {
        Self::Ebpf(reason)
    }
}
