//! Interpreting aarch64's instructions. Pointers are neither signed nor authenticated, as on a CPU
//! that lacks that extension.

mod blocks;
mod flags;
mod float;
mod integer;
mod memory;
mod processor;
mod vector;

pub use yaxpeax_arm::armv8::a64::Instruction;

pub use self::memory::store_ending;
pub use self::processor::Processor;
