//! Our own JSON. `docs/json.md` describes it.

mod descriptor;
mod frame;
mod gc;
pub(crate) mod line;
mod profile;
mod snapshot;

pub use gc::{collection, write_heap_figures};
pub use profile::{DETAIL, write};
pub use snapshot::write_snapshot;
