//! The summary: where the time went, in a page of text.

mod collecting;
mod functions;
mod jit;
mod part;
mod paths;
mod waiting;

use std::io::{self, Write};

use stackbraid_profile::Quality;
use stackbraid_profile::aggregate::{Detail, Profile, Weight};
use stackbraid_profile::text::{counted, duration, percent, printable, short_title};

use self::functions::Functions;
use self::part::Part;

const FUNCTIONS: usize = 15;
const BRIEF_FUNCTIONS: usize = 5;
const PATHS: usize = 5;

fn write_header(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    if !profile.is_timed() {
        let samples = counted(profile.total(Weight::Samples), "sample", "samples");
        return writeln!(out, "Collapsed stacks, with {samples}.");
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

/// Waiting gets sections of its own, since idle threads would crowd all work out of the tables.
fn sets_waiting_apart(profile: &Profile, weight: Weight) -> bool {
    weight == Weight::Wall && profile.total(Weight::Cpu) < profile.total(Weight::Wall) / 20 * 19
}

fn work(profile: &Profile, weight: Weight) -> (Part<'_>, &'static str) {
    match weight {
        Weight::Allocations => (Part::whole(profile, weight), "allocations (estimated)"),
        Weight::Samples => (Part::whole(profile, weight), "samples"),
        Weight::Wall if !sets_waiting_apart(profile, weight) => {
            (Part::whole(profile, weight), "time")
        }
        _ => (Part::whole(profile, Weight::Cpu), "time on the CPU"),
    }
}

/// Writes the few lines that `record` ends with.
pub fn write_brief(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    write_header(profile, out)?;
    let (part, what) = work(profile, profile.default_weight());
    Functions::new(part).write_by_self(what, BRIEF_FUNCTIONS, out)
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail::NONE;

/// Writes the whole summary.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    write_header(profile, out)?;
    let has_waiting = sets_waiting_apart(profile, weight);
    if has_waiting {
        waiting::write_states(profile, out)?;
    }
    waiting::write_processes(profile, weight, out)?;
    let (part, what) = work(profile, weight);
    let functions = Functions::new(part);
    functions.write_by_self(what, FUNCTIONS, out)?;
    functions.write_by_total(what, FUNCTIONS, out)?;
    paths::write(part, &format!("Hottest paths by {what}"), PATHS, out)?;
    collecting::write(profile, out)?;
    jit::write(profile, out)?;
    if has_waiting {
        waiting::write_waits(profile, out)?;
    }
    Ok(())
}
