//! The stacks and samples, as columns that `page/src/recording.js` uses as typed arrays.
//!
//! A column is its length and its width in bytes, as two `u32`, and then its numbers, padded to 8
//! bytes. The width is 0 if all are zero, 1, 2 or 4 for integers, and 8 for `f64`.

use std::io::{self, Write};

use stackbraid_profile::aggregate::{Category, Profile, Row, Table, Weight, number};

use super::population::Population;

/// The page has idle time as a category after the others.
const IDLE: u8 = Category::Blocked as u8 + 1;

/// A stack's node, its category, whether it holds the GVL, its endpoint and its descriptor.
pub type Group = [u32; 5];

pub struct Columns<'a>(pub(super) &'a mut dyn Write);

impl Columns<'_> {
    pub fn add<T: Into<u64>>(&mut self, values: impl Iterator<Item = T>) -> io::Result<()> {
        let values: Vec<u64> = values.map(Into::into).collect();
        let width: usize = match values.iter().max() {
            None | Some(0) => 0,
            Some(..=0xff) => 1,
            Some(..=0xffff) => 2,
            Some(..=0xffff_ffff) => 4,
            Some(_) => 8,
        };
        let mut bytes = [values.len() as u32, width as u32].map(u32::to_le_bytes).concat();
        for value in values {
            let bits = if width == 8 { (value as f64).to_bits() } else { value };
            bytes.extend(&bits.to_le_bytes()[..width]);
        }
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        self.0.write_all(&bytes)
    }

    /// The first columns: each node's parent and frame, and then the groups.
    pub fn add_stacks(&mut self, nodes: &[(u32, u32)], groups: &Table<Group>) -> io::Result<()> {
        self.add(nodes.iter().enumerate().map(|(id, &(parent, _))| id as u32 - parent))?;
        self.add(nodes.iter().map(|&(_, frame)| frame))?;
        (0..5).try_for_each(|field| self.add(groups.iter().map(|group| group[field])))
    }

    pub(super) fn add_profile(
        &mut self,
        profile: &Profile,
        population: &Population,
        weights: &[Weight],
    ) -> io::Result<()> {
        let Profile { nodes, rows, timeline, .. } = profile;
        let group = |row: &Row| {
            let category = if row.is_idle { IDLE } else { Category::of(profile, row) as u8 };
            let holds_gvl = row.activity.holds_gvl == Some(true);
            let (endpoint, descriptor) = (optional(row.endpoint), optional(row.descriptor));
            [row.stack, category.into(), holds_gvl.into(), endpoint, descriptor]
        };
        let mut groups = Table::default();
        let group_of_row: Vec<u32> =
            rows.iter().map(|row| number(&mut groups, group(row))).collect();
        self.add_stacks(nodes, &groups)?;

        let samples = || timeline.samples.iter();
        let rows = || samples().map(|sample| &rows[sample.row as usize]);
        self.add(samples().map(|sample| group_of_row[sample.row as usize]))?;
        self.add(rows().map(|row| population.thread(row.thread)))?;
        let requests = samples().map(|sample| population.request(sample.request()?));
        self.add(requests.map(optional))?;
        self.add(rows().map(|row| row.activity.quality as u8))?;
        let (starts_us, mut last_us) = (samples().map(|sample| sample.start_ns / 1000), 0);
        self.add(starts_us.map(|us| us - std::mem::replace(&mut last_us, us)))?;
        let all = || samples().map(|sample| sample.weights);
        self.add(all().map(|weights| microseconds(weights.wall_ns)))?;
        self.add(all().map(|weights| weights.samples))?;
        for &weight in weights {
            match weight {
                Weight::Wall => {}
                // 0 stands for the same as the wall time, which is what a timer sample has.
                Weight::Cpu => self.add(all().map(|weights| match weights.cpu_ns {
                    cpu_ns if cpu_ns == weights.wall_ns => 0,
                    cpu_ns => microseconds(cpu_ns) + 1,
                }))?,
                _ => self.add(all().map(|weights| weight.of(&weights)))?,
            }
        }
        Ok(())
    }
}

/// Nanoseconds are noise, and would double the size of the page.
fn microseconds(ns: u64) -> u64 {
    ns.saturating_add(500) / 1000
}

/// One more than an index, or 0.
fn optional(index: Option<u32>) -> u32 {
    index.map_or(0, |index| index + 1)
}
