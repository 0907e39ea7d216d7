//! Frames, stacks, samples and events; the recording file that holds them; and the aggregate that
//! every report, export and `top` is made from.

#![forbid(unsafe_code)]

pub mod aggregate;
pub mod collapsed;
mod event;
mod frame;
mod heap;
pub mod holders;
mod inspection;
pub mod recording;
mod source_file;
pub mod text;
pub mod title;
pub mod view;

pub use event::*;
pub use frame::*;
pub use heap::*;
pub use inspection::*;
pub use source_file::*;
