//! What `stackbraid gc` prints.

mod collections;
mod figures;
pub mod rates;

pub use collections::{EVENTS_HEADING, event_line};
pub use figures::write_figures;
