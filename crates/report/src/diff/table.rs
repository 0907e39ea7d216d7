//! A comparison as text and as JSON.

use std::io::{self, Write};

use serde_json::json;
use stackbraid_profile::aggregate::Weight;
use stackbraid_profile::text::{counted, duration, printable, seconds};

use super::causes::{Change, FALSE_ALARMS, SMALLEST_CHANGE};
use super::comparison::Diff;
use super::input::Input;

const HEADING: &str = "  change   before    after        p  function";

pub fn measure(weight: Weight) -> &'static str {
    match weight {
        Weight::Cpu => "time on the CPU",
        Weight::Wall => "wall time",
        Weight::Allocations => "allocations",
        Weight::Samples => "samples",
    }
}

fn describe(Input { name, profile, weight }: Input<'_>) -> String {
    let samples = counted(profile.total(Weight::Samples), "sample", "samples");
    let facts = match weight {
        Weight::Samples => samples,
        Weight::Allocations => {
            format!("about {} objects in {}", profile.total(weight), duration(profile.duration_ns))
        }
        _ => {
            format!("{}, {samples} at {} Hz", duration(profile.duration_ns), profile.start.rate_hz)
        }
    };
    format!("{} ({facts})", printable(name))
}

fn factor(change: &Change) -> String {
    match change.factor() {
        f64::INFINITY => "new".to_owned(),
        0.0 => "gone".to_owned(),
        factor @ 10.0.. => format!("×{factor:.0}"),
        factor => format!("{:+.0}%", 100.0 * (factor - 1.0)),
    }
}

impl Diff<'_> {
    fn write_row(
        &self,
        function: usize,
        change: Option<&Change>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let totals = self.shares(self.findings.totals[function]);
        let shares = change.map_or(totals, |change| self.shares(change.amounts()));
        let is_part = (0..2).any(|side| totals[side] - shares[side] >= 0.0005);
        let note = if is_part { "  (apart from those above)" } else { "" };
        let [before, after] = shares.map(|share| 100.0 * share);
        let chance = change.map_or(String::new(), |change| match change.chance {
            ..0.001 => "<0.001".to_owned(),
            chance @ ..FALSE_ALARMS => format!("{chance:.3}"),
            _ => format!(">{FALSE_ALARMS}"),
        });
        let (factor, name) = (
            change.map(factor).unwrap_or_default(),
            printable(&self.stacks.functions[function].name),
        );
        writeln!(out, "{factor:>8} {before:>7.1}% {after:>7.1}% {chance:>8}  {name}{note}")
    }
}

pub fn write_text(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (findings, [before, after]) = (&diff.findings, diff.inputs);
    writeln!(out, "Before: {}\nAfter:  {}", describe(before), describe(after))?;
    let idle = (diff.idle_threads > 0).then(|| {
        format!(", without {}", counted(diff.idle_threads as u64, "idle thread", "idle threads"))
    });
    writeln!(
        out,
        "\n{} in the shares of {}{}.",
        diff.verdict(),
        measure(after.weight),
        idle.unwrap_or_default()
    )?;
    if !findings.causes.is_empty() {
        writeln!(out, "\n{HEADING}")?;
    }
    findings
        .causes
        .iter()
        .try_for_each(|cause| diff.write_row(cause.function, Some(cause), out))?;
    if !findings.consequences.is_empty() {
        writeln!(
            out,
            "\nShares that moved with {}",
            if findings.causes.len() == 1 { "it" } else { "them" }
        )?;
    }
    findings.consequences.iter().try_for_each(|&function| diff.write_row(function, None, out))?;
    if !findings.noise.is_empty() {
        writeln!(
            out,
            "\nThe largest differences, which noise can explain; longer recordings tell more\n{HEADING}"
        )?;
    }
    findings
        .noise
        .iter()
        .try_for_each(|change| diff.write_row(change.function, Some(change), out))?;
    writeln!(
        out,
        "\nA share includes the function's callees. A change is against the rest of the\n\
         program, and one under {:.0}% is not listed.",
        100.0 * SMALLEST_CHANGE
    )
}

pub fn write_json(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (findings, stacks) = (&diff.findings, &diff.stacks);
    let own = stacks.by_function(|_, node| Some(node.own));
    let cause = |function| findings.causes.iter().position(|cause| cause.function == function);
    let growth = |function: usize| {
        diff.shares(findings.totals[function])
            .into_iter()
            .rev()
            .reduce(|after, before| after - before)
            .unwrap_or(0.0)
    };
    let mut functions: Vec<_> = (0..stacks.functions.len()).collect();
    functions.retain(|&function| findings.totals[function].iter().any(|total| total.weight > 0.0));
    functions.sort_by(|&a, &b| {
        let rank = |function| cause(function).unwrap_or(usize::MAX);
        rank(a).cmp(&rank(b)).then(growth(b).total_cmp(&growth(a)))
    });
    let functions = functions.into_iter().map(|function| {
        let (total, own) = (diff.shares(findings.totals[function]), diff.shares(own[function]));
        let cause = cause(function).map(|place| findings.causes[place]);
        json!({
            "name": stacks.functions[function].name,
            "kind": stacks.functions[function].kind,
            "before": { "total": total[0], "self": own[0] },
            "after": { "total": total[1], "self": own[1] },
            "significant": cause.is_some(),
            "change": cause.map(|cause| cause.factor() - 1.0),
            "p": cause.map(|cause| cause.chance),
        })
    });
    let [before, after] = diff.inputs.map(|Input { name, profile, weight }| {
        json!({
            "file": name,
            "weight": format!("{weight:?}").to_lowercase(),
            "samples": profile.total(Weight::Samples),
            "duration_s": profile.is_timed().then(|| seconds(profile.duration_ns)),
        })
    });
    let functions: Vec<_> = functions.collect();
    writeln!(out, "{}", json!({ "before": before, "after": after, "functions": functions }))
}
