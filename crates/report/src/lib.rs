//! Text and pages for people. Each format of a profile has a `write`, and the `DETAIL` that it needs.

#![forbid(unsafe_code)]

pub mod diff;
pub mod gc;
pub mod heap;
pub mod html;
pub mod lines;
pub mod snapshot;
pub mod summary;
