//! The output while it is being built.

use fxprof_processed_profile::{self as firefox, Timestamp};
use stackbraid_profile::aggregate::{Category, Profile, Weight};

use super::stacks::Palette;

pub fn time(ns: u64) -> Timestamp {
    Timestamp::from_nanos_since_reference(ns)
}

pub struct Builder<'a> {
    pub profile: &'a Profile,
    pub weight: Weight,
    pub output: firefox::Profile,
    pub palette: Palette,
    /// What each row's time goes to.
    pub categories: Vec<Category>,
    pub period_ns: u64,
    /// What rounding has taken from the samples so far, since weights are whole numbers.
    pub carried: f64,
}
