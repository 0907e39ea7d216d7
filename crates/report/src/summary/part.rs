//! Choosing rows for a section, and ranking them.

use stackbraid_profile::Frame;
use stackbraid_profile::aggregate::{Profile, Row, Weight, short_file};
use stackbraid_profile::text::{percent, printable};

/// The part of a profile that a section is about: each row's weight in it. Idle time is in none,
/// unless it was asked for.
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
        let is_shown = move |row: &Row| self.weight != Weight::Wall || self.profile.shows(row);
        let rows =
            self.profile.rows.iter().filter(move |row| is_shown(row) && (self.includes)(row));
        rows.map(move |row| (row, self.weight.of(&row.weights))).filter(|&(_, weight)| weight > 0)
    }

    pub fn total(self) -> u64 {
        self.rows().fold(0, |sum, (_, weight)| sum.saturating_add(weight))
    }

    pub fn format(self, amount: u64) -> String {
        match self.weight {
            Weight::Samples => self.profile.unscaled(amount).to_string(),
            weight => weight.format(amount),
        }
    }

    /// A share of `whole` and its amount, in columns.
    pub fn columns(self, amount: u64, whole: u64) -> String {
        format!("{:>7} {:>9}", percent(amount, whole), self.format(amount))
    }
}

/// A name and its frame's position, unless it has that already, as an example's does.
pub fn placed(name: String, frame: &Frame) -> String {
    let position = position(frame);
    if name.contains(&position) { name } else { format!("{name}  ({position})") }
}

/// `app/models/post.rb:12`
pub fn position(frame: &Frame) -> String {
    let file = printable(short_file(frame.file.as_deref().unwrap_or("?")));
    frame.line.map_or(file.to_string(), |line| format!("{file}:{line}"))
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
