//! The garbage collector.

pub mod collections;
mod counted;
pub mod fields;
mod lifetime;
mod pauses;
pub mod stat;
mod state;

pub use lifetime::{Lifetime, Moment};
pub use state::Collector;
