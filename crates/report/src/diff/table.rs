//! A comparison as text.

use std::io::{self, Write};

use stackbraid_profile::aggregate::Weight;
use stackbraid_profile::text::{counted, duration, printable};

use super::change::{Basis, Change, Measure, Total, growth};
use super::comparison::Diff;
use super::input::Input;

const HEADING: &str = "  change    before     after";
const ENDPOINT_ROWS: usize = 10;

impl Measure {
    /// What reports call it.
    pub fn words(self) -> &'static str {
        match self {
            Self::Elapsed => "elapsed",
            Self::Cpu => "on the CPU",
            Self::Blocked => "blocked",
            Self::WaitingForGvl => "waiting for the GVL",
            Self::WaitingForCpu => "waiting for a CPU",
            Self::Allocations => "objects allocated",
            Self::Memory => "memory first touched",
            Self::Samples => "samples",
        }
    }

    fn format(self, amount: f64) -> String {
        match self {
            Self::Allocations | Self::Samples => format!("{amount:.0}"),
            Self::Memory => stackbraid_profile::text::bytes(amount as u64),
            _ => duration(amount as u64),
        }
    }
}

fn describe(Input { name, profile, .. }: Input<'_>) -> String {
    if !profile.is_timed() {
        return format!("{} (collapsed stacks)", printable(name));
    }
    let samples = counted(profile.total(Weight::Samples), "sample", "samples");
    format!("{} ({samples} at {} Hz)", printable(name), profile.start.rate_hz)
}

/// A change, and the two figures that it follows from.
fn figures(amounts: [f64; 2], format: impl Fn(f64) -> String) -> String {
    let change = match growth(amounts) {
        f64::INFINITY => "new".to_owned(),
        -1.0 => "gone".to_owned(),
        growth @ 9.0.. => format!("×{:.0}", growth + 1.0),
        growth => format!("{:+.0}%", (100.0 * growth).max(-99.0)),
    };
    let [before, after] = amounts.map(format);
    format!("{change:>8} {before:>9} {after:>9}")
}

pub fn listed_totals<'a>(diff: &'a Diff<'_>) -> impl Iterator<Item = &'a Total> {
    // Only the whole gets its queues, and only what is a hundredth of the work is listed.
    let is_work =
        |total: &Total| !matches!(total.measure, Measure::WaitingForGvl | Measure::WaitingForCpu);
    let size = |total: &Total| total.amounts[0].max(total.amounts[1]);
    let least = diff.totals.get(1).map_or(0.0, size) / 100.0;
    let listed = diff.totals.iter().filter(|total| {
        total.measure == Measure::Elapsed
            || size(total) >= least && (is_work(total) || total.endpoint.is_none())
    });
    let (whole, endpoints): (Vec<_>, Vec<_>) = listed.partition(|total| total.endpoint.is_none());
    whole.into_iter().chain(endpoints.into_iter().take(ENDPOINT_ROWS))
}

fn write_totals(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n{HEADING}  total")?;
    for total in listed_totals(diff) {
        let endpoint = total.endpoint.as_ref().map(|name| format!("{}, ", printable(name)));
        let figures = figures(total.amounts, |amount| total.measure.format(amount));
        writeln!(out, "{figures}  {}{}", endpoint.unwrap_or_default(), total.measure.words())?;
    }
    Ok(())
}

fn write_change(change: &Change, basis: Basis, out: &mut dyn Write) -> io::Result<()> {
    let figures = figures(change.amounts, |amount| match basis {
        Basis::Shares => format!("{:.1}%", 100.0 * amount),
        _ => change.measure.format(amount),
    });
    let mut notes = Vec::new();
    if basis != Basis::Shares {
        notes.push(change.measure.words().to_owned());
    }
    notes.extend(change.endpoint.iter().map(|name| format!("in {}", printable(name))));
    if change.is_remainder {
        notes.push("apart from the other changes".to_owned());
    }
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join(", ")) };
    let p = if change.p < 0.001 { "<0.001".to_owned() } else { format!("{:.3}", change.p) };
    writeln!(out, "{figures} {p:>7}  {}{notes}", printable(&change.name))
}

pub fn write(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let [before, after] = diff.inputs.map(describe);
    writeln!(out, "Before: {before}\nAfter:  {after}")?;
    write_totals(diff, out)?;
    writeln!(out, "\n{}.", diff.verdict())?;
    if !diff.changes.is_empty() {
        writeln!(out, "\n{HEADING}       p  function")?;
    }
    diff.changes.iter().try_for_each(|change| write_change(change, diff.basis, out))?;
    meaning(diff).map_or(Ok(()), |meaning| writeln!(out, "\n{meaning}"))
}

/// How to read the changes, or why there are none.
pub fn meaning(diff: &Diff<'_>) -> Option<&'static str> {
    let meaning = match (diff.basis, diff.changes.is_empty()) {
        (Basis::Absolute, true) => {
            "The totals differ by no more than noise and the machine's speed explain."
        }
        (Basis::Absolute, false) => {
            "A function's amount includes its callees. Idle threads are left out."
        }
        (Basis::SameWork, true) => {
            "The totals depend on how much work there was, so each function was compared with the rest."
        }
        (Basis::SameWork, false) => {
            "A function's amount includes its callees. Its amount after is for as much other work as before."
        }
        (Basis::Shares, _) => {
            "Counts have no times, so shares were compared. Each includes the function's callees."
        }
    };
    if diff.changes.is_empty() && diff.elapsed_change().is_some() {
        return None;
    }
    Some(meaning)
}
