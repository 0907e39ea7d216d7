//! Numbering distinct values, which nearly every format does.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Distinct values in the order in which they came.
pub type Table<T> = IndexSet<T, FxBuildHasher>;

/// A value's place in a table, to which it is added if it is new.
pub fn number<T: Hash + Eq>(table: &mut Table<T>, value: T) -> u32 {
    table.insert_full(value).0 as u32
}
