//! A comparison as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};
use stackbraid_profile::aggregate::Weight;
use stackbraid_profile::text::seconds;

use super::change::{Basis, Measure, growth};
use super::comparison::Diff;
use super::input::Input;
use super::significance::Amount;
use super::stacks::Stacks;

/// Times are in seconds.
fn amount(measure: Measure, amount: f64) -> f64 {
    if matches!(measure, Measure::Allocations | Measure::Memory | Measure::Samples) {
        amount
    } else {
        amount / 1e9
    }
}

/// The significant ones come first, and then those whose shares have grown the most.
fn functions(diff: &Diff<'_>, stacks: &Stacks<'_>) -> Vec<Value> {
    let (whole, totals) = stacks.function_totals(&vec![false; diff.tree.nodes.len()]);
    let own = stacks.by_function(|id, _| Some(stacks.own[id]));
    let share =
        |amounts: &[Amount; 2], side: usize| amounts[side].weight / whole[side].weight.max(1.0);
    let rank = |id| diff.changes.iter().position(|change| change.function == id);
    let moved = |id: usize| share(&totals[id], 1) - share(&totals[id], 0);
    let mut functions: Vec<_> = (0..totals.len()).collect();
    functions.retain(|&id| totals[id].iter().any(|total| total.weight > 0.0));
    functions.sort_by(|&a, &b| moved(b).total_cmp(&moved(a)));
    functions.sort_by_cached_key(|&id| rank(id).unwrap_or(usize::MAX));
    let function = |id: usize| {
        let change = rank(id).map(|place| &diff.changes[place]);
        let [before, after] = [0, 1].map(|side| {
            json!({
                "total": share(&totals[id], side),
                "self": share(&own[id], side),
                "amount": change.map(|change| amount(change.measure, change.amounts[side])),
            })
        });
        json!({
            "name": diff.tree.functions[id].name,
            "kind": diff.tree.functions[id].kind,
            "before": before,
            "after": after,
            "significant": change.is_some(),
            "change": change.map(|change| growth(change.amounts)),
            "p": change.map(|change| change.p),
            "measure": change.map(|change| change.measure),
            "endpoint": change.and_then(|change| change.endpoint.as_ref()),
        })
    };
    functions.into_iter().map(function).collect()
}

pub fn write(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let [before, after] = diff.inputs.map(|Input { name, profile, weight }| {
        json!({
            "file": name,
            "weight": format!("{weight:?}").to_lowercase(),
            "samples": profile.total(Weight::Samples) / 10u64.pow(profile.count_decimals),
            "duration_s": profile.is_timed().then(|| seconds(profile.duration_ns)),
        })
    });
    let totals = diff.totals.iter().map(|total| {
        let [before, after] = total.amounts.map(|one| amount(total.measure, one));
        json!({ "measure": total.measure, "endpoint": total.endpoint, "before": before, "after": after })
    });
    let document = json!({
        "before": before,
        "after": after,
        "basis": match diff.basis {
            Basis::Absolute => "absolute",
            Basis::SameWork => "same_work",
            Basis::Shares => "shares",
        },
        "totals": totals.collect::<Vec<_>>(),
        "regression": diff.regression(),
        "warnings": diff.warnings,
        "functions": diff.with_stacks(|stacks| functions(diff, stacks)),
    });
    writeln!(out, "{document}")
}
