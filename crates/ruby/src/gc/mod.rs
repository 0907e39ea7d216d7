//! The garbage collector.

pub mod fields;
mod lifetime;
pub mod pauses;
pub mod stat;
mod state;

pub use lifetime::{Epoch, Lifetime, Moment};
pub use state::{Collector, Flags};
