//! The stacks and samples, as columns of LEB128 numbers that `page/src/recording.js` reads.

use std::io::{self, Write};

use stackbraid_profile::Weights;

use super::data::Population;
use crate::Profile;
use crate::category::Category;
use crate::table::{Table, number};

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
    columns.add(group_of_row.into_iter())?;
    columns.add(rows.iter().map(|row| population.thread(row.thread)))?;
    columns.add(rows.iter().map(|row| row.activity.quality as u8))?;

    let (moments, mut last_ns) = (|| timeline.moments.iter(), 0);
    columns.add(moments().map(|moment| moment.row))?;
    columns
        .add(moments().map(|one| one.start_ns - std::mem::replace(&mut last_ns, one.start_ns)))?;
    // For collapsed stacks, the page takes the counts in place of the time on the CPU.
    let cpu = |weights: &Weights| if profile.is_timed() { weights.cpu_ns } else { weights.samples };
    columns.add(moments().map(|moment| moment.weights.samples))?;
    columns.add(moments().map(|moment| moment.weights.wall_ns))?;
    columns.add(moments().map(|moment| cpu(&moment.weights)))?;
    columns.add(moments().map(|moment| moment.weights.allocations))
}
