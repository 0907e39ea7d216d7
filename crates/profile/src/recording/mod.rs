//! The `.braid` file. `docs/recording-format.md` describes it.

mod blocks;
pub mod fuzzing;
mod limits;
mod reader;
mod samples;
#[cfg(test)]
mod tests;
mod writer;

pub use reader::{ReadError, Reader, Record};
pub use writer::Writer;

/// The format that this program writes and reads.
pub const VERSION: u32 = 2;
/// A block is ended once it holds this much.
const BLOCK_TARGET: usize = 1 << 20;

/// A stack, as its leaf's number among the nodes since the last [`Record::Forget`].
/// Nodes count from 1; 0 is the empty stack.
pub type StackId = u32;

/// The first byte of each record.
mod tag {
    pub const FRAME: u8 = 1;
    pub const NODE: u8 = 2;
    pub const SAMPLE: u8 = 3;
    pub const FORGET: u8 = 4;
    pub const EVENT: u8 = 5;
    pub const VARIANT: u8 = 6;
    pub const PRIVATE: u8 = 7;
    /// This and all higher ones.
    pub const SHORT_SAMPLE: u8 = 128;
}
