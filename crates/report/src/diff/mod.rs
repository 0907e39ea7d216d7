//! What changed between two profiles, and whether that is more than sampling noise.
//!
//! Shares of the whole are compared, so neither length nor rate matters. One slower method raises
//! the shares of its callers and lowers all others. So causes are found one by one: the function
//! with the strongest evidence is taken, its stacks are set aside, and the rest is compared again.

mod causes;
mod graph;
mod idle;
mod names;
mod significance;
mod stacks;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use self::causes::Findings;
use self::idle::Idle;
use self::stacks::Stacks;
use crate::{Profile, Weight};

/// A profile to compare. A recording should have been loaded with its timeline.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// What to call it.
    pub name: &'a str,
    /// What it holds.
    pub profile: &'a Profile,
    /// What is compared.
    pub weight: Weight,
}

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

/// Two profiles, compared.
pub struct Diff<'a> {
    inputs: [Input<'a>; 2],
    idle_threads: usize,
    stacks: Stacks,
    findings: Findings,
}

impl<'a> Diff<'a> {
    /// Compares them.
    pub fn new(before: Input<'a>, after: Input<'a>) -> Self {
        let idle = Idle::new([before, after]);
        let stacks = Stacks::new([before, after], &idle);
        Self {
            inputs: [before, after],
            idle_threads: idle.threads(),
            findings: causes::find(&stacks),
            stacks,
        }
    }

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
