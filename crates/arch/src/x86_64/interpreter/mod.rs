//! Interpreting x86-64's instructions.

mod blocks;
mod flags;
mod integer;
mod processor;
mod steps;
#[cfg(test)]
mod tests;
mod vector;

pub use iced_x86::Instruction;

pub use self::processor::Processor;
pub use self::steps::store_ending;
