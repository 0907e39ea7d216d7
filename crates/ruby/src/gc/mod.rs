//! The garbage collector.

pub mod fields;
pub mod pauses;
pub mod stat;
mod state;

pub use state::{Collector, Epoch, Flags};
