//! aarch64.

pub mod abi;
pub mod decode;
pub mod effects;
pub mod glibc;
pub mod interpreter;
pub mod kernel;
mod libc;
pub mod registers;
#[cfg(test)]
mod tests;
