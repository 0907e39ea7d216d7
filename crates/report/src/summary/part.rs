//! Choosing rows for a section, and ranking them.

use stackbraid_profile::aggregate::{Profile, Row, Weight};
use stackbraid_profile::text::percent;

/// The part of a profile that a section is about: each row's weight in it.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub profile: &'a Profile,
    pub weight: Weight,
    pub includes: &'a dyn Fn(&Row) -> bool,
}

impl<'a> Part<'a> {
    pub fn whole(profile: &'a Profile, weight: Weight) -> Self {
        Self { profile, weight, includes: &|_| true }
    }

    pub fn rows(self) -> impl Iterator<Item = (&'a Row, u64)> {
        let rows = self.profile.rows.iter().filter(move |row| (self.includes)(row));
        rows.map(move |row| (row, self.weight.of(&row.weights))).filter(|&(_, weight)| weight > 0)
    }

    pub fn total(self) -> u64 {
        self.rows().fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }

    /// A share of `whole` and its amount, in columns.
    pub fn columns(self, amount: u64, whole: u64) -> String {
        format!("{:>7} {:>9}", percent(amount, whole), self.weight.format(amount))
    }
}

/// The entries with the most weight, heaviest first; ties go by key, so that a report is repeatable.
pub fn heaviest<K: Ord>(
    weights: impl IntoIterator<Item = (K, u64)>,
    count: usize,
) -> Vec<(K, u64)> {
    let mut sums = std::collections::BTreeMap::<K, u64>::new();
    for (key, weight) in weights {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|&(_, sum)| std::cmp::Reverse(sum));
    sums.truncate(count);
    sums
}
