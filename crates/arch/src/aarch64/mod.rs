//! aarch64.

pub mod abi;
pub mod decode;
pub mod glibc;
pub mod interpreter;
pub mod kernel;
pub mod registers;
#[cfg(test)]
mod tests;
