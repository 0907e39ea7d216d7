//! Recordings summed up by thread, state and stack. A [`Loader`] reads them into a [`Profile`].

mod category;
mod endpoints;
mod fold;
mod function;
mod gc;
mod idle;
mod load;
mod origin;
mod pattern;
mod profile;
mod request;
mod row;
mod selection;
mod source;
mod table;
mod timeline;

pub use category::{Category, waits_for_lock};
pub use endpoints::Stall;
pub use fold::Fold;
pub use function::{FunctionIndex, place};
pub use gc::{GcHistory, HeapSize};
pub use load::{InputError, LoadError, Loader};
pub use origin::{Origin, OriginKind, is_own, short_file};
pub use profile::Profile;
pub use request::{SLOW_REQUEST_NS, SeenRequest, Spent};
pub use row::{FrameId, NodeId, Row, RowId, Weight};
pub use selection::{Detail, Selection};
pub use source::SourceText;
pub use table::{Table, number};
pub use timeline::{Timeline, TimelineSample};
