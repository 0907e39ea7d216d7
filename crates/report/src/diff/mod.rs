//! What changed between two profiles, and whether that is more than sampling noise.
//!
//! Shares of the whole are compared, so neither length nor rate matters. One slower method raises
//! the shares of its callers and lowers all others. So causes are found one by one: the function
//! with the strongest evidence is taken, its stacks are set aside, and the rest is compared again.

mod causes;
mod comparison;
mod graph;
mod idle;
mod input;
mod names;
mod significance;
mod stacks;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

pub use self::comparison::Diff;
pub use self::input::Input;

/// A form that a comparison can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A table for people.
    Summary,
    /// A differential flame graph, as SVG.
    Flamegraph,
    /// A page with both.
    Html,
    /// Every function, with its verdict.
    Json,
}

impl Diff<'_> {
    /// Writes the comparison.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Summary => table::write_text(self, out),
            Format::Flamegraph => graph::write_svg(self, out),
            Format::Html => graph::write_page(self, out),
            Format::Json => table::write_json(self, out),
        }
    }
}
