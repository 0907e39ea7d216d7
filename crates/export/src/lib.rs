//! Formats for other tools. Each format of a profile has a `write`, and the `DETAIL` that it needs.

#![forbid(unsafe_code)]

pub mod callgrind;
pub mod collapsed;
pub mod firefox;
pub mod flamegraph;
pub mod json;
pub mod pprof;
pub mod prometheus;
pub mod speedscope;
