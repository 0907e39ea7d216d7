//! What changed between two profiles, and whether that is more than sampling noise.
//!
//! `search` says which stacks are set against each other, `causes` finds the functions that differ
//! in them, and `significance` has the statistics.

mod causes;
mod change;
mod comparison;
mod graph;
mod input;
mod json;
mod names;
mod page;
mod search;
mod significance;
mod stacks;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod tree;

use std::io::{self, Write};

pub use self::change::{Basis, Change, Measure, Total, growth};
pub use self::comparison::Diff;
pub use self::input::Input;
pub use self::names::stable_name;

/// A form that a comparison can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A table for people.
    Summary,
    /// A differential flame graph, as SVG.
    Flamegraph,
    /// The HTML report, with both recordings in it.
    Html,
    /// Every function, with its verdict.
    Json,
}

impl Diff<'_> {
    /// Writes the comparison.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Summary => table::write(self, out),
            Format::Flamegraph => graph::write_svg(self, out),
            Format::Html => page::write(self, out),
            Format::Json => json::write(self, out),
        }
    }
}
