//! The section on the garbage collector.

use std::io::{self, Write};

use stackbraid_profile::Kind;
use stackbraid_profile::aggregate::{Profile, Weight};
use stackbraid_profile::text::{bytes, counted, duration, percent, printable};

use super::part::{Part, heaviest};
use crate::gc::{EVENTS_HEADING, event_line};

const ENTRIES: usize = 5;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let part = Part { profile, weight: Weight::Cpu, includes: &|row| row.activity.gc.is_some() };
    let history = &profile.gc;
    if part.total() == 0 && history.count == 0 {
        return Ok(());
    }
    let (share, collections) = (
        percent(part.total(), profile.total(Weight::Cpu)),
        counted(history.count, "collection", "collections"),
    );
    writeln!(
        out,
        "\nGarbage collection: {share} of the time on the CPU ({}), in {collections}, {} major.",
        duration(part.total()),
        history.major_count
    )?;
    if history.resident.len() == 1
        && let Some(&(first, last)) = history.resident.values().next()
    {
        writeln!(out, "Resident memory went from {} to {}.", bytes(first), bytes(last))?;
    }
    if !history.longest.is_empty() {
        let note = match history.some_were_polled {
            true => " (not all that were shorter than two sampling periods were timed)",
            false => "",
        };
        writeln!(out, "\nLongest pauses{note}\n{EVENTS_HEADING}")?;
    }
    history
        .longest
        .iter()
        .try_for_each(|collection| writeln!(out, "{}", event_line(collection)))?;

    let method = |stack| {
        profile
            .leaf_first(stack)
            .map(|id| profile.frame(id))
            .find(|frame| matches!(frame.kind, Kind::Ruby | Kind::Dotnet))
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
