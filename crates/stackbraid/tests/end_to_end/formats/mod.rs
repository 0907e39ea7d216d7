//! The ecosystem's formats, each opened by its real reader.

mod bad_bytes;
mod details;
mod input;
pub mod readers;
pub mod shop;
mod sources;
mod totals;
