//! The summary: where the time went, in a page of text.

mod collecting;
mod functions;
mod jit;
mod own;
mod part;
mod paths;
mod requests;
mod waiting;

use std::io::{self, Write};

use stackbraid_profile::aggregate::{Detail, Profile, Row, Weight};
use stackbraid_profile::text::{counted, duration, percent, printable, short_title};
use stackbraid_profile::{Quality, State};

use self::functions::Functions;
use self::part::Part;

const FUNCTIONS: usize = 15;
const OWN_METHODS: usize = 10;
const BRIEF_FUNCTIONS: usize = 5;
const PATHS: usize = 5;

fn write_header(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    if !profile.is_timed() {
        let count = profile.unscaled(profile.total(Weight::Samples));
        let unit = if count == 1.0 { "sample" } else { "samples" };
        return writeln!(out, "Collapsed stacks, with {count} {unit}.");
    }
    let (start, (processes, threads)) = (&profile.start, profile.population());
    if let Some(first) = profile
        .rows
        .iter()
        .min_by_key(|row| profile.threads[row.thread].process)
        .map(|row| profile.process_of(row))
    {
        let runtime =
            first.runtime.as_ref().map(|runtime| format!(", {} {}", runtime.name, runtime.version));
        writeln!(
            out,
            "{}",
            printable(&format!(
                "{} (pid {}{})",
                short_title(&first.title),
                first.pid,
                runtime.unwrap_or_default()
            ))
        )?;
    }
    let population = format!(
        "{} in {}",
        counted(threads as u64, "thread", "threads"),
        counted(processes as u64, "process", "processes")
    );
    let end = profile
        .end_reason
        .as_ref()
        .map(|reason| format!(", until {}", printable(reason)))
        .unwrap_or_default();
    writeln!(out, "Recorded {population} for {}{end}.", duration(profile.duration_ns))?;

    let counts = profile.samples_by_quality();
    let (samples, cpu_ns) = (
        counts.values().fold(0u64, |sum, &count| sum.saturating_add(count)),
        profile.total(Weight::Cpu),
    );
    let achieved = (samples > 0)
        .then(|| format!(" ({:.0} Hz achieved)", samples as f64 * 1e9 / cpu_ns.max(1) as f64));
    writeln!(
        out,
        "Backend: {} at {} Hz{}.",
        printable(&start.backend),
        start.rate_hz,
        achieved.unwrap_or_default()
    )?;
    if let Some(reason) = &start.fallback_reason {
        writeln!(out, "It fell back from eBPF: {}.", printable(reason))?;
    }
    let all = samples.saturating_add(profile.lost);
    let [exact, transitional, partial] = [Quality::Exact, Quality::Transitional, Quality::Partial]
        .map(|quality| percent(counts[&quality], all));
    match all {
        0 => writeln!(out, "No samples on the CPU: nothing ran for a whole sampling period."),
        _ => writeln!(
            out,
            "{} in {} on the CPU: {exact} exact, {transitional} transitional, {partial} partial, {} lost.",
            counted(samples, "sample", "samples"),
            duration(cpu_ns),
            profile.lost
        ),
    }
}

/// Waiting gets sections of its own, since it would crowd the work out of the tables.
fn sets_waiting_apart(profile: &Profile, weight: Weight) -> bool {
    weight == Weight::Wall
        && profile.total(Weight::Cpu) < Part::whole(profile, weight).total() / 20 * 19
}

fn work(profile: &Profile, weight: Weight) -> (Part<'_>, &'static str) {
    match weight {
        Weight::Allocations => (Part::whole(profile, weight), "allocations (estimated)"),
        Weight::Memory => (Part::whole(profile, weight), "memory first touched"),
        Weight::Samples => (Part::whole(profile, weight), "samples"),
        Weight::Wall if !sets_waiting_apart(profile, weight) => {
            (Part::whole(profile, weight), "time")
        }
        _ => (Part::whole(profile, Weight::Cpu), "time on the CPU"),
    }
}

/// What the first screen has: the endpoints, the slowest requests and the application's methods.
fn write_opening(
    profile: &Profile,
    weight: Weight,
    methods: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_header(profile, out)?;
    if weight == Weight::Wall && profile.idle_ns() > 0 {
        let idle = duration(profile.idle_ns());
        writeln!(out, "Left out: {idle} of idle threads waiting for work; `--idle` shows it.")?;
    }
    if weight == Weight::Memory {
        let total = weight.format(profile.total(weight));
        writeln!(
            out,
            "\n{total} of memory counts for the code that touched it first, which may not be what keeps it."
        )?;
        writeln!(out, "`stackbraid heap --pid PID` says what holds it now.")?;
    }
    if matches!(weight, Weight::Wall | Weight::Cpu) {
        requests::write(profile, out)?;
    }
    if !sets_waiting_apart(profile, weight) {
        let (part, what) = work(profile, weight);
        return own::write(part, what, methods, out);
    }
    // The queues for the GVL and for a CPU hold up whatever comes next, so they point to no method.
    let includes =
        &|row: &Row| !matches!(row.activity.state, State::WaitingForGvl | State::Runnable);
    own::write(Part { profile, weight, includes }, "time, running or blocked", methods, out)?;
    waiting::write_descriptors(profile, out)
}

/// Writes the few lines that `record` ends with.
pub fn write_brief(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_opening(profile, profile.default_weight(), BRIEF_FUNCTIONS, out)?;
    let (part, what) = work(profile, profile.default_weight());
    Functions::new(part).write_by_self(what, BRIEF_FUNCTIONS, out)
}

/// What [`write()`] and [`write_brief`] need of a profile.
pub const DETAIL: Detail = Detail { own_lines: true, ..Detail::NONE };

/// Writes the whole summary.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    write_opening(profile, weight, OWN_METHODS, out)?;
    let has_waiting = sets_waiting_apart(profile, weight);
    let includes = &|row: &Row| row.activity.state == State::Blocked;
    let mostly_waits =
        has_waiting && Part { profile, weight, includes }.total() > profile.total(Weight::Cpu);
    if mostly_waits {
        waiting::write_waits(profile, out)?;
    }
    let (part, what) = work(profile, weight);
    let functions = Functions::new(part);
    functions.write_by_self(what, FUNCTIONS, out)?;
    functions.write_by_total(what, FUNCTIONS, out)?;
    paths::write(part, &format!("Hottest paths by {what}"), PATHS, out)?;
    waiting::write_processes(profile, weight, out)?;
    collecting::write(profile, out)?;
    jit::write(profile, out)?;
    if has_waiting && !mostly_waits {
        waiting::write_waits(profile, out)?;
    }
    Ok(())
}
