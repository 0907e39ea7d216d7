//! The `.braid` file. `docs/recording-format.md` describes it.

mod blocks;
pub mod fuzzing;
mod layout;
mod limits;
mod reader;
mod samples;
#[cfg(test)]
mod tests;
mod wire;
mod writer;

pub use blocks::ReadError;
pub use layout::StackId;
pub use reader::{Reader, Record};
pub use writer::Writer;
