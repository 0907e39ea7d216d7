//! Ruby's threads and fibers.

pub mod fibers;
pub mod list;

pub use list::ThreadList;
