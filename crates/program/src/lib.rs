//! One program in one process or core file: it finds the program's runtime, and reads its stacks.

#![forbid(unsafe_code)]

pub mod activity;
mod awaited;
mod descriptors;
mod error;
mod loader;
mod mappings;
mod program;
mod sleepers;

pub use activity::runtime_name;
pub use awaited::Awaited;
pub use descriptors::Descriptors;
pub use error::Error;
pub use loader::Loader;
pub use program::Program;
pub use sleepers::Sleepers;
