//! Reading a process or a core file once: `snapshot`, `gc`, `heap` and `doctor`.

#![forbid(unsafe_code)]

mod core_dump;
pub mod doctor;
pub mod fuzzing;
mod gc;
pub mod heap;
mod live;
mod relatives;
mod stacks;

pub use gc::HeapReader;
pub use relatives::Relatives;
pub use stackbraid_program::{Error, Loader};
pub use stacks::{InspectOptions, Inspector};
