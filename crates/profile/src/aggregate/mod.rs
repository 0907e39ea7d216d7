//! Recordings summed up by thread, state and stack. A [`Loader`] reads them into a [`Profile`].

mod category;
mod fold;
mod function;
mod gc;
mod load;
mod origin;
mod profile;
mod row;
mod selection;
mod source;
mod table;
mod timeline;

pub use category::{Category, waits_for_lock};
pub use fold::Fold;
pub use function::{FunctionIndex, place};
pub use gc::{GcHistory, HeapSize};
pub use load::{InputError, LoadError, Loader};
pub use origin::{Origin, OriginKind};
pub use profile::Profile;
pub use row::{FrameId, NodeId, Row, RowId, Weight};
pub use selection::{Detail, Selection};
pub use source::SourceText;
pub use table::{Table, number};
pub use timeline::{Timeline, TimelineSample};
