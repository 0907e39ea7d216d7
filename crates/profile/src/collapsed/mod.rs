//! Collapsed stacks: on each line, names joined by `;`, root first, and a count.

mod names;
mod parse;

pub use names::{EMPTY_STACK, frame_named, safe_name, spelling};
pub use parse::{Count, Fault, ParseError, parse};
