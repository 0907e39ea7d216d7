//! Our own JSON. `docs/json.md` describes it.

mod descriptor;
mod frame;
mod gc;
mod heap;
pub(crate) mod line;
mod profile;
mod snapshot;

pub use gc::{collection, write_heap_figures};
pub use heap::{read_heap, write_heap};
pub use profile::{DETAIL, write};
pub use snapshot::write_snapshot;
