use std::path::PathBuf;

use stackbraid_capture::ebpf::Unavailable;
use stackbraid_capture::ptrace::StopError;
use stackbraid_process::{AccessError, CoreError};
use stackbraid_runtime::Unsupported;

/// Why a target can't be looked into. Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The process is missing or closed to us.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// It runs something that we can't read.
    #[error("process {0}: {1}")]
    Unsupported(u32, Unsupported),
    /// eBPF was asked for.
    #[error("{0}; `--backend ptrace` does without it")]
    Ebpf(Unavailable),
    /// ptrace was asked for, or was all that was left.
    #[error(transparent)]
    Ptrace(#[from] StopError),
    /// Allocations were asked for, without eBPF.
    #[error("--allocations needs the eBPF backend; {0}")]
    AllocationsNeedEbpf(String),
    /// The target is stackbraid itself.
    #[error("process {0} is stackbraid itself; choose another")]
    Itself(u32),
    /// A core file is unusable.
    #[error("can't read {path}: {1}", path = .0.display())]
    Core(PathBuf, CoreError),
}

// `#[from]` would make it the source too, and the reason would be printed twice.
impl From<Unavailable> for Error {
    fn from(reason: Unavailable) -> Self {
        Self::Ebpf(reason)
    }
}
