//! Frames, stacks, samples and events, and the recording file that holds them.

#![forbid(unsafe_code)]

mod event;
mod frame;
mod heap;
mod inspection;
pub mod recording;
mod source_file;
pub mod title;

pub use event::*;
pub use frame::*;
pub use heap::*;
pub use inspection::*;
pub use source_file::*;
