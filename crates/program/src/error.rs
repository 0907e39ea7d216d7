//! Why a program can't be read.

use std::path::PathBuf;

use stackbraid_process::{AccessError, CoreError};
use stackbraid_runtime::Unsupported;

/// Each message names the cause and the cure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The process is missing or closed to us.
    #[error(transparent)]
    Access(#[from] AccessError),
    /// It runs something that we can't read.
    #[error("process {0}: {1}")]
    Unsupported(u32, Unsupported),
    /// It is stackbraid itself.
    #[error("process {0} is stackbraid itself; choose another")]
    Itself(u32),
    /// A core file is unusable.
    #[error("can't read {path}: {1}", path = .0.display())]
    Core(PathBuf, CoreError),
}
