//! A target seen from outside: its memory, mappings, threads and files. Nothing here stops it or
//! writes to it.

#![forbid(unsafe_code)]

mod files;
mod mapping;
mod memory;
mod process;
mod thread;

pub use files::file_from_bytes;
pub use mapping::Mapping;
pub use memory::LiveMemory;
pub use process::{AccessError, Process};
pub use thread::{Schedule, Sleep, ThreadWatch};

/// Nanoseconds on the monotonic clock, which all our timestamps use.
pub fn now_ns() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
    std::time::Duration::from(now).as_nanos() as u64
}
