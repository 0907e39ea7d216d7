//! Views and export formats of a profile.

#![forbid(unsafe_code)]

mod callgrind;
mod category;
mod collapsed;
pub mod diff;
mod firefox;
mod flamegraph;
mod fold;
mod format;
mod function;
pub mod heap;
mod html;
pub mod inspection;
mod json;
mod lines;
mod load;
mod origin;
mod pprof;
mod profile;
mod source;
mod speedscope;
mod summary;
mod table;
pub mod text;
mod timeline;
mod view;

pub use format::Format;
pub use load::collapsed::{Fault, ParseError, parse as parse_collapsed};
pub use load::{DebugSource, InputError, LoadError, Loader, Selection};
pub use profile::{Profile, Weight};
pub use summary::write_brief;
pub use text::printable;
pub use view::{Lens, View};
