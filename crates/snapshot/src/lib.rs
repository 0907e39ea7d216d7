//! The vocabulary that capture and analysis share. Nothing here does I/O.

#![forbid(unsafe_code)]

mod frozen;
mod kernel;
pub mod links;
mod mapping;
mod overlay;
pub mod plan;

pub use frozen::Frozen;
pub use kernel::KernelFrames;
pub use mapping::{Loaded, Mapping};
pub use overlay::Overlay;
pub use plan::CapturePlan;
pub use stackbraid_arch::{Address, Fields, Memory, PAGE_SIZE, Registers, WORD};

/// A process id, as we see it.
pub type Pid = u32;
/// A kernel thread id, as we see it.
pub type Tid = u32;

/// One thread at one instant: everything that decides the shape of its stack.
#[derive(Debug, Default, Clone)]
pub struct Snapshot {
    /// The user-mode registers, as far as they are known.
    pub registers: Registers,
    /// The memory that was copied at that instant.
    pub memory: Frozen,
    /// Where the plan found the runtime's context of this thread, if it has one.
    pub context: Option<Address>,
    /// The objects that came with this snapshot, and that later ones will leave out.
    pub objects: Vec<Address>,
    /// The thread may have gone on before what its links lead to was copied. That had not been freed.
    pub has_late_objects: bool,
    /// The code that the stack points into, as it was mapped at that instant. Empty if the backend
    /// reports each mapping as it is made.
    pub code: Vec<std::sync::Arc<Loaded>>,
    /// The kernel's frames.
    pub kernel: KernelFrames,
}
