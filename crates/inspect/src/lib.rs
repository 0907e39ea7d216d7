//! Reading a process or a core file once: `snapshot`, `gc` and `doctor`.

#![forbid(unsafe_code)]

mod core_dump;
pub mod doctor;
pub mod fuzzing;
mod gc;
mod live;
mod relatives;
mod stacks;

pub use gc::HeapReader;
pub use relatives::Relatives;
pub use stackbraid_program::Error;
pub use stacks::{InspectOptions, Inspector};
