//! What a language runtime adds to the native view of a process: always stacks ([`Runtime`]), and
//! perhaps [`Threads`] and a [`GarbageCollector`].

#![forbid(unsafe_code)]

mod collector;
mod locals;
pub mod object_space;
mod pages;
mod reading;
mod requests;
mod stacks;
mod threads;
mod unsupported;

pub use collector::{AllocationSite, CollectionLog, GarbageCollector, Now, Sampled, Watched};
pub use locals::{FrameLocals, StackLocals};
pub use pages::Pages;
pub use reading::Reading;
pub use requests::{Endpoint, Request, RequestId, Routed, Serving};
pub use stacks::Runtime;
pub use threads::{Carrier, Gvl, ListedThread, StatusWords, SuspendedFiber, ThreadStatus, Threads};
pub use unsupported::Unsupported;
