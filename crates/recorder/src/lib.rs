//! Follows a family of processes, and yields their samples and events.
//!
//! [`Recorder`] keeps a table of targets and hands each the sampler's events. A target is in one
//! explicit state (`target/state.rs`), and passes what it hears to its observers (`observers/`).

#![forbid(unsafe_code)]

mod backend;
mod context;
mod debug_thread;
mod descriptor_keys;
mod error;
mod idle;
mod kernel_frames;
mod observers;
mod options;
mod output;
mod pace;
mod recorder;
mod requests;
mod source_files;
mod switching;
mod system;
mod target;
#[cfg(test)]
mod tests;
mod thread_names;

pub use error::Error;
pub use options::{Backend, Options};
pub use recorder::Recorder;
pub use stackbraid_capture::ptrace::{on_tracing_thread, spawn_bystander};
pub use stackbraid_process::{Process, Root, now_ns};
pub use stackbraid_symbols::DebugInfo;

/// What a launched command gets in its environment, unless the user has set it.
// .NET keeps a record of what it inlines only if it is told to at its start.
pub const LAUNCH_ENVIRONMENT: &[(&str, &str)] = &[("DOTNET_RichDebugInfo", "1")];
