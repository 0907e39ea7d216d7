//! The runtime's structures in one process, and what has been read of them.

mod assembly;
mod body;
mod callee;
mod jitted;
mod layout;
mod lines;
mod method;
mod method_bodies;
mod precompiled;
mod ready_to_run;
mod references;
mod sections;
mod state;

pub use self::body::Found;
pub use self::callee::Callee;
pub use self::layout::Layout;
pub use self::state::{Vm, VmState};
