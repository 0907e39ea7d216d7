//! The sections on processes, on time off the CPU, and on the GVL.

use std::io::{self, Write};

use stackbraid_profile::State;
use stackbraid_profile::aggregate::{Profile, Row, Weight, waits_for_lock};
use stackbraid_profile::text::{self, counted, duration, printable, short_title};

use super::part::{Part, heaviest};
use super::paths;

const PROCESSES: usize = 12;
const DESCRIPTORS: usize = 5;
const RACTORS: usize = 4;

/// A shorter wait is not worth listing.
fn least_ns(profile: &Profile) -> u64 {
    profile.duration_ns.min(Part::whole(profile, Weight::Wall).total()) / 200
}

fn write_states(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let part = Part::whole(profile, Weight::Wall);
    let states = part
        .rows()
        .map(|(row, weight)| (text::state(row.activity.state, row.activity.holds_gvl), weight));
    writeln!(out, "\nWall time of all threads")?;
    heaviest(states, usize::MAX).into_iter().try_for_each(|(state, weight)| {
        writeln!(out, "{}  {state}", part.columns(weight, part.total()))
    })
}

/// The peers, files and pipes that were waited for the longest.
pub fn write_descriptors(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let includes = &|row: &Row| row.activity.state == State::Blocked;
    let blocked = Part { profile, weight: Weight::Wall, includes };
    let waits = blocked.rows().filter_map(|(row, weight)| Some((row.descriptor?, weight)));
    let mut top = heaviest(waits, DESCRIPTORS);
    top.retain(|&(_, weight)| weight >= least_ns(profile));
    if !top.is_empty() {
        writeln!(out, "\nBlocked on sockets, files and pipes")?;
    }
    top.into_iter().try_for_each(|(index, weight)| {
        let name = printable(profile.descriptors[index as usize].name());
        writeln!(out, "{} waiting for {name}", blocked.columns(weight, blocked.total()))
    })
}

pub fn write_processes(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let count = profile.population().0;
    if count < 2 {
        return Ok(());
    }
    let (part, what) = match weight {
        Weight::Allocations => (Part::whole(profile, weight), "allocations"),
        Weight::Memory => (Part::whole(profile, weight), "memory first touched"),
        _ => (Part::whole(profile, Weight::Cpu), "time on the CPU"),
    };
    let (processes, whole) = (
        profile
            .rows
            .iter()
            .map(|row| (profile.threads[row.thread].process, part.weight.of(&row.weights))),
        part.total(),
    );
    writeln!(out, "\nProcesses by {what}")?;
    for (index, weight) in heaviest(processes, PROCESSES) {
        let process = &profile.processes[index as usize];
        writeln!(
            out,
            "{}  {} (pid {})",
            part.columns(weight, whole),
            short_title(&process.title),
            process.pid
        )?;
    }
    if count > PROCESSES {
        writeln!(out, "{:19}and {} more", "", count - PROCESSES)?;
    }
    Ok(())
}

pub fn write_waits(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_states(profile, out)?;
    let section = |title: &str, count, includes: &dyn Fn(&Row) -> bool, out: &mut dyn Write| {
        let part = Part { profile, weight: Weight::Wall, includes };
        let is_worth_showing = part.total() >= least_ns(profile);
        if is_worth_showing {
            paths::write(part, &format!("{title}: {}", duration(part.total())), count, out)
        } else {
            Ok(())
        }
    };
    let is_blocked = |row: &Row, holding: bool| {
        row.activity.state == State::Blocked && (row.activity.holds_gvl == Some(true)) == holding
    };
    section(
        "Blocked while holding the GVL, which stops all other Ruby threads",
        3,
        &|row| is_blocked(row, true),
        out,
    )?;
    section(
        "Waiting for a Mutex or Monitor",
        3,
        &|row| is_blocked(row, false) && waits_for_lock(profile, row),
        out,
    )?;
    section(
        "Blocked otherwise",
        6,
        &|row| is_blocked(row, false) && !waits_for_lock(profile, row),
        out,
    )?;
    write_gvl(profile, out)
}

/// Each Ractor of each process has a GVL of its own.
fn write_gvl(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let gvl_of =
        |row: &Row| (profile.threads[row.thread].process, profile.threads[row.thread].ractor);
    let waiting = Part {
        profile,
        weight: Weight::Wall,
        includes: &|row| row.activity.state == State::WaitingForGvl,
    };
    let mut contended =
        heaviest(waiting.rows().map(|(row, weight)| (gvl_of(row), weight)), RACTORS);
    contended.retain(|&(_, waited)| waited >= least_ns(profile));
    for (gvl @ (process, ractor), waited) in contended {
        let waiters: std::collections::BTreeSet<_> = waiting
            .rows()
            .filter(|(row, _)| gvl_of(row) == gvl)
            .map(|(row, _)| row.thread)
            .collect();
        let holding = Part {
            includes: &|row| gvl_of(row) == gvl && row.activity.holds_gvl == Some(true),
            ..waiting
        };
        let title = format!(
            "The GVL of pid {}, Ractor {}: {} waited {} for it.\nIt was held for {}, by",
            profile.processes[process as usize].pid,
            ractor.unwrap_or(1),
            counted(waiters.len() as u64, "thread", "threads"),
            duration(waited),
            // Sampling's own error, and an older recording, can add up to more.
            duration(holding.total().min(profile.duration_ns)),
        );
        paths::write(holding, &title, 3, out)?;
    }
    Ok(())
}
