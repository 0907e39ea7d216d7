//! One side of a comparison.

use stackbraid_profile::aggregate::{Profile, Weight};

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
