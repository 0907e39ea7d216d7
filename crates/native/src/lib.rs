//! Native frames: unwinding, naming, and putting back what optimisers hid. A language runtime adds
//! its own frames through [`Runtime`].

#![forbid(unsafe_code)]

mod binary;
mod code;
mod collector;
mod debug;
mod elf;
mod location;
mod runtime;
mod stack;
mod tail_calls;
mod unwind;

pub use binary::{Binaries, Binary};
pub use code::{Callee, Code, Object, Signature};
pub use collector::*;
pub use debug::{DebugInfo, Origin};
pub use location::Location;
pub use runtime::*;
pub use stack::{native_stack, push_hidden_callers};
pub use tail_calls::Hidden;
pub use unwind::{Anchor, Cursor, GeneratedCode, MachineFrame, Place, Walker};
