//! Two heaps compared: which part of the memory grew, and which holders.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde::Serialize;
use stackbraid_profile::holders::{HeapProfile, Holder, heaviest};
use stackbraid_profile::text::{bytes, printable};

use super::text::{ROWS, write_holder, write_paragraph};
use super::words::{self, thousands};

/// How something changed. It is also the JSON of `diff` for heaps.
#[derive(Debug, Clone, Copy, Serialize)]
struct Change {
    before_bytes: u64,
    after_bytes: u64,
    growth_bytes: i64,
}

impl Change {
    fn of(before_bytes: u64, after_bytes: u64) -> Self {
        Self {
            before_bytes,
            after_bytes,
            growth_bytes: after_bytes.wrapping_sub(before_bytes) as i64,
        }
    }

    fn columns(self) -> String {
        let sign = if self.growth_bytes < 0 { '-' } else { '+' };
        let growth = format!("{sign}{}", bytes(self.growth_bytes.unsigned_abs()));
        format!("{growth:>11} {:>11} {:>11}", bytes(self.before_bytes), bytes(self.after_bytes))
    }
}

#[derive(Serialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    change: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    growth_objects: Option<i64>,
}

#[derive(Serialize)]
struct Grown {
    #[serde(flatten)]
    holder: Holder,
    #[serde(flatten)]
    change: Change,
    growth_objects: i64,
}

/// What differs between an earlier heap and a later one.
#[derive(Serialize)]
pub struct Growth {
    resident: Change,
    parts: Vec<Named>,
    retainers: Vec<Grown>,
    classes: Vec<Named>,
    #[serde(skip)]
    remarks: Vec<String>,
}

/// What a holder is known by in both heaps. A group's path is only that of some member.
fn key(holder: &Holder) -> (&[String], &str) {
    match holder.members {
        Some(_) => (&[], &holder.class),
        None => (&holder.path, ""),
    }
}

/// The bytes and objects of each holder. Hidden keys give several the same path.
fn totals(heap: &HeapProfile) -> FxHashMap<(&[String], &str), (u64, u64)> {
    let mut totals = FxHashMap::<_, (u64, u64)>::default();
    let mut pending = Vec::from_iter(&heap.holders);
    while let Some(holder) = pending.pop() {
        let (bytes, objects) = totals.entry(key(holder)).or_default();
        *bytes = bytes.saturating_add(holder.retained_bytes);
        *objects = objects.saturating_add(holder.objects);
        // An object that is held through an internal one can have the path of its holder.
        pending.extend(
            holder.holds.iter().filter(|held| held.members.is_none() && held.path != holder.path),
        );
    }
    totals
}

fn grown_holders(before: &HeapProfile, after: &HeapProfile) -> Vec<Grown> {
    let (mut earlier, later) = (totals(before), totals(after));
    // A larger heap sums up holders that a smaller one names.
    for holder in before.holders.iter().filter(|holder| holder.members.is_none()) {
        if holder.retained_bytes < Holder::smallest(after.bytes)
            && !later.contains_key(&key(holder))
        {
            let (bytes, objects) = earlier.entry((&[], &holder.class)).or_default();
            *bytes = bytes.saturating_add(holder.retained_bytes);
            *objects = objects.saturating_add(holder.objects);
        }
    }
    let noise = Holder::smallest(after.bytes).max(after.bytes.saturating_sub(before.bytes) / 100);
    let in_both = |holder: &Holder| {
        [&earlier, &later].map(|heap| heap.get(&key(holder)).copied().unwrap_or_default())
    };
    let growth = |holder: &Holder| {
        let [(before_bytes, _), (after_bytes, _)] = in_both(holder);
        // A holder that the earlier heap lacks may have been there, just too small to be named.
        let mut outer = (1..holder.path.len()).rev().map(|steps| (&holder.path[..steps], ""));
        let in_outer = outer.find_map(|key| earlier.get(&key)).map_or(0, |outer| outer.0);
        let unnamed = Holder::smallest(before.bytes).max(in_outer / Holder::PARTS_OF_HOLDER);
        let doubt = if before_bytes == 0 { noise.max(2 * unnamed) } else { noise };
        let growth = after_bytes.saturating_sub(before_bytes);
        if growth >= doubt { growth } else { 0 }
    };
    let mut seen = rustc_hash::FxHashSet::default();
    let grown =
        heaviest(&after.holders, &growth).into_iter().filter(|holder| seen.insert(key(holder)));
    let describe = |holder: &Holder| {
        let [before, after] = in_both(holder);
        let growth_objects = after.1.wrapping_sub(before.1) as i64;
        Grown { holder: holder.summary(), change: Change::of(before.0, after.0), growth_objects }
    };
    grown.map(describe).collect()
}

impl Growth {
    /// Compares two heaps, which need not be of one process.
    pub fn between(before: &HeapProfile, after: &HeapProfile) -> Self {
        let part = |(before, after): (words::Part, words::Part)| {
            let change = Change::of(before.bytes?, after.bytes?);
            Some(Named { name: after.name.into(), change, growth_objects: None })
        };
        let mut classes = FxHashMap::<&str, [(u64, u64); 2]>::default();
        for (side, heap) in [before, after].into_iter().enumerate() {
            for class in &heap.classes {
                classes.entry(&class.name).or_default()[side] = (class.bytes, class.objects);
            }
        }
        let class = |(name, [before, after]): (&str, [(u64, u64); 2])| Named {
            name: name.into(),
            change: Change::of(before.0, after.0),
            growth_objects: Some(after.1.wrapping_sub(before.1) as i64),
        };
        let mut classes: Vec<_> =
            classes.into_iter().filter(|(_, [a, b])| a != b).map(class).collect();
        classes.sort_by(|a, b| {
            (b.change.growth_bytes, &a.name).cmp(&(a.change.growth_bytes, &b.name))
        });
        Self {
            resident: Change::of(before.resident_bytes, after.resident_bytes),
            parts: words::parts(before)
                .into_iter()
                .zip(words::parts(after))
                .filter_map(part)
                .collect(),
            retainers: grown_holders(before, after),
            classes,
            remarks: words::remarks(after),
        }
    }

    /// Writes it as one line of JSON.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer(&mut *out, self)?;
        writeln!(out)
    }

    /// Writes it for people.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = format!("{:>11} {:>11} {:>11}", "growth", "before", "after");
        let signed = |count: i64| {
            format!("{}{}", if count < 0 { '-' } else { '+' }, thousands(count.unsigned_abs()))
        };
        writeln!(
            out,
            "Where the memory grew\n{columns}\n{}  all resident memory",
            self.resident.columns()
        )?;
        for part in &self.parts {
            writeln!(out, "{}    {}", part.change.columns(), part.name)?;
        }
        for remark in &self.remarks {
            write_paragraph(remark, out)?;
        }
        if self.retainers.is_empty() {
            writeln!(out, "\nNo holder grew.")?;
        } else {
            writeln!(out, "\nHolders that grew\n{columns} {:>11}  holder", "objects")?;
        }
        for grown in self.retainers.iter().take(ROWS) {
            write!(out, "{} {:>11}  ", grown.change.columns(), signed(grown.growth_objects))?;
            write_holder(&grown.holder, 49, out)?;
        }
        let grown =
            self.classes.iter().take(ROWS).filter(|class| class.change.growth_bytes >= 1 << 10);
        for (index, class) in grown.enumerate() {
            if index == 0 {
                writeln!(out, "\nClasses that grew\n{columns} {:>11}  class", "objects")?;
            }
            let objects = signed(class.growth_objects.unwrap_or(0));
            writeln!(out, "{} {objects:>11}  {}", class.change.columns(), printable(&class.name))?;
        }
        Ok(())
    }
}
