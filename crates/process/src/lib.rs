//! A target seen from outside: its memory, mappings, threads and files. Nothing here stops it or
//! writes to it.

#![forbid(unsafe_code)]

mod bounded;
mod call;
mod children;
mod command_line;
mod core_dump;
mod crowd;
mod descriptors;
mod files;
mod headroom;
mod image;
mod memory;
mod open_file;
mod polled;
mod process;
mod program_memory;
mod resolve;
mod root;
mod socket;
mod thread;
mod user;
mod written;

pub use bounded::{BoundedFile, Headers, allowance};
pub use call::Call;
pub use children::kernel_lists_children;
pub use core_dump::{CoreDump, CoreError, DumpedThread};
pub use crowd::{Backoff, Crowd};
pub use descriptors::share_of_files_in_use;
pub use files::{is_newer_than_mapping, open_regular, unnamed_file_on_disk};
pub use headroom::Headroom;
pub use memory::LiveMemory;
pub use open_file::{OpenFile, Socket};
pub use process::{AccessError, Process};
pub use program_memory::ProgramMemory;
pub use root::Root;
pub use socket::Peer;
pub use stackbraid_snapshot::Mapping;
pub use thread::{Schedule, Sleep, ThreadFiles, ThreadWatch};
pub use written::{Run, Written};

/// The size of this machine's pages.
pub fn page_size() -> u64 {
    let size = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE);
    size.ok().flatten().expect("Linux has a page size") as u64
}

/// Nanoseconds on the monotonic clock, which all our timestamps use.
pub fn now_ns() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has a monotonic clock");
    std::time::Duration::from(now).as_nanos() as u64
}
