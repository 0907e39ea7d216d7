//! Ruby's threads and fibers.

pub mod fibers;
mod list;

pub use list::ThreadList;
