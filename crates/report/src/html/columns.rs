//! The stacks and samples, as columns of LEB128 numbers that `page/src/recording.js` reads.

use std::io::{self, Write};

use stackbraid_profile::Weights;
use stackbraid_profile::aggregate::{Category, Profile, Table, number};

use super::data::Population;

struct Columns<'a>(&'a mut dyn Write);

impl Columns<'_> {
    fn add<T: Into<u64>>(&mut self, values: impl ExactSizeIterator<Item = T>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for mut value in [values.len() as u64].into_iter().chain(values.map(Into::into)) {
            while value >= 0x80 {
                bytes.push(value as u8 | 0x80);
                value >>= 7;
            }
            bytes.push(value as u8);
        }
        self.0.write_all(&bytes)
    }
}

pub fn write(profile: &Profile, population: &Population, out: &mut dyn Write) -> io::Result<()> {
    let Profile { nodes, rows, timeline, .. } = profile;
    let mut columns = Columns(out);
    columns.add(nodes.iter().enumerate().map(|(id, &(parent, _))| id as u32 - parent))?;
    columns.add(nodes.iter().map(|&(_, frame)| frame))?;

    let mut groups = Table::default();
    let group_of_row = rows.iter().map(|row| {
        let holds_gvl = row.activity.holds_gvl == Some(true);
        number(&mut groups, (row.stack, Category::of(profile, row), holds_gvl))
    });
    let group_of_row: Vec<u32> = group_of_row.collect();
    columns.add(groups.iter().map(|&(stack, _, _)| stack))?;
    columns.add(groups.iter().map(|&(_, category, _)| category as u8))?;
    columns.add(groups.iter().map(|&(_, _, holds_gvl)| holds_gvl))?;

    let samples = || timeline.samples.iter();
    let rows = || samples().map(|sample| &rows[sample.row as usize]);
    columns.add(samples().map(|sample| group_of_row[sample.row as usize]))?;
    columns.add(rows().map(|row| population.thread(row.thread)))?;
    columns.add(rows().map(|row| row.activity.quality as u8))?;
    let (starts_us, mut last_us) = (samples().map(|sample| sample.start_ns / 1000), 0);
    columns.add(starts_us.map(|us| us - std::mem::replace(&mut last_us, us)))?;
    let weights = || samples().map(|sample| sample.weights);
    columns.add(weights().map(|weights| weights.samples))?;
    columns.add(weights().map(|weights| weights.wall_ns))?;
    // 0 stands for the same as the wall time, which is what a timer sample has.
    columns.add(weights().map(|Weights { samples, cpu_ns, wall_ns, .. }| {
        // For collapsed stacks, the page takes the counts in place of the time on the CPU.
        let cpu = if profile.is_timed() { cpu_ns } else { samples };
        if cpu == wall_ns { 0 } else { cpu.saturating_add(1) }
    }))?;
    columns.add(weights().map(|weights| weights.allocations))
}
