//! From a snapshot to one stack. `reader` gathers control frames, tags and machine frames, `braid`
//! orders them, and `render` makes a profile's frames of them.

mod braid;
pub mod control;
mod frames;
mod reader;
mod render;
mod reuse;
mod tags;
mod vm_functions;
pub mod zjit;

pub use reader::StackReader;
pub use render::gap;
pub use tags::TagReader;
pub use vm_functions::VmFunctions;
