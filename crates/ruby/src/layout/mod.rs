//! Where CRuby keeps things. What has moved between releases is a [`Layout`], which comes from a
//! table or from the Ruby's DWARF. What never has is a constant, which DWARF must agree with.

mod features;
mod fields;
mod fixed;
pub mod heap;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod values;
mod version;

pub use features::{Fault, Faults, Feature};
pub use fields::{ClassFields, GcFlags, IdNames, Layout, Pthread, WaitingReason};
pub use fixed::*;
pub use version::Version;
