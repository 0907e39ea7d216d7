//! What consumes a running recorder.

#![forbid(unsafe_code)]

pub mod flight;
pub mod push;
pub mod segment;
pub mod top;
