//! The pipeline: it follows processes, picks each one's runtime, and yields samples and events.

#![forbid(unsafe_code)]

mod activity;
mod backend;
pub mod doctor;
mod error;
pub mod fuzzing;
mod heap;
mod inspect;
mod output;
mod pace;
mod program;
mod recorder;
mod source_files;
mod sources;
mod switching;
mod target;
mod thread_names;
mod wall;

pub use backend::Backend;
pub use error::Error;
pub use heap::reader::HeapReader;
pub use inspect::{InspectOptions, Inspector};
pub use recorder::{Options, Recorder};
pub use stackbraid_capture::ptrace::{on_tracing_thread, spawn_bystander};
pub use stackbraid_process::{Process, Root, now_ns};
pub use stackbraid_symbols::DebugInfo;

/// What a launched command gets in its environment, unless the user has set it.
// .NET keeps a record of what it inlines only if it is told to at its start.
pub const LAUNCH_ENVIRONMENT: &[(&str, &str)] = &[("DOTNET_RichDebugInfo", "1")];
