//! The garbage collector.

pub mod figures;
pub mod pauses;
pub mod places;
mod state;

pub use state::{Collector, Epoch, Flags};
