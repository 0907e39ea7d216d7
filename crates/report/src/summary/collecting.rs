//! The section on the garbage collector.

use std::io::{self, Write};

use stackbraid_profile::Kind;

use super::{Part, heaviest};
use crate::heap::{EVENTS_HEADING, bytes, event_line};
use crate::text::{counted, duration, percent, printable};
use crate::{Profile, Weight};

const ENTRIES: usize = 5;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let part = Part { profile, weight: Weight::Cpu, includes: &|row| row.activity.gc.is_some() };
    let count = |only_major: bool| {
        let counted =
            profile.collections.iter().filter(|collection| collection.major || !only_major);
        counted.fold(0u64, |sum, collection| sum.saturating_add(collection.collections))
    };
    if part.total() == 0 && count(false) == 0 {
        return Ok(());
    }
    let (share, collections) = (
        percent(part.total(), profile.total(Weight::Cpu)),
        counted(count(false), "collection", "collections"),
    );
    writeln!(
        out,
        "\nGarbage collection: {share} of the time on the CPU ({}), in {collections}, {} major.",
        duration(part.total()),
        count(true)
    )?;
    let resident =
        |reading: &stackbraid_profile::HeapReading| reading.figures.resident_bytes.map(bytes);
    let is_one_process =
        profile.heap.iter().all(|reading| reading.process == profile.heap[0].process);
    if let Some((first, last)) = profile
        .heap
        .first()
        .filter(|_| is_one_process)
        .and_then(resident)
        .zip(profile.heap.last().and_then(resident))
    {
        writeln!(out, "Resident memory went from {first} to {last}.")?;
    }

    let mut longest: Vec<_> =
        profile.collections.iter().filter(|collection| collection.pauses > 0).collect();
    longest.sort_by_key(|collection| std::cmp::Reverse(collection.longest_pause_ns));
    if longest.len() < profile.collections.len() {
        writeln!(
            out,
            "Some were found by polling: they have no pauses, and single collections may have merged."
        )?;
    }
    if !longest.is_empty() {
        writeln!(out, "\nLongest pauses\n{EVENTS_HEADING}")?;
    }
    longest
        .into_iter()
        .take(ENTRIES)
        .try_for_each(|collection| writeln!(out, "{}", event_line(collection)))?;

    let method = |stack| {
        profile
            .leaf_first(stack)
            .map(|id| profile.frame(id))
            .find(|frame| frame.kind == Kind::Ruby)
            .map(|frame| &frame.name)
    };
    let causes = heaviest(
        part.rows().filter_map(|(row, weight)| Some((method(row.stack)?, weight))),
        ENTRIES,
    );
    if !causes.is_empty() {
        writeln!(out, "\nMethods that cause the most time in GC")?;
    }
    causes.into_iter().try_for_each(|(name, weight)| {
        writeln!(out, "{}  {}", part.columns(weight, part.total()), printable(name))
    })
}
