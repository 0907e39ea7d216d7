//! What `stackbraid gc` prints.

mod collections;
mod dotnet;
mod figures;
pub mod rates;

pub use collections::{EVENTS_HEADING, event_line};
pub use figures::write_figures;

/// Whether each row begins with its process's id, as it does when there are several.
#[derive(Debug, Clone, Copy)]
pub struct PidColumn(pub bool);

impl PidColumn {
    /// What a row or a heading begins with.
    pub fn cell(self, pid: impl std::fmt::Display) -> String {
        if self.0 { format!("{pid:>7} ") } else { String::new() }
    }
}
