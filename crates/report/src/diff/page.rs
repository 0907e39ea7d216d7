//! A comparison as the HTML report, in which each recording is one thread of one tree of stacks.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};
use stackbraid_profile::aggregate::{Category, Profile, Row, Table, Weight, number};
use stackbraid_profile::text::{duration, printable};
use stackbraid_profile::{Frame, Role};

use super::change::{Basis, Change, Measure, Total};
use super::comparison::Diff;
use super::table::{listed_totals, meaning};
use super::totals::{endpoint_of, measure_of};
use crate::html::{self, Code, Columns, Group};

/// The page counts shares in these parts of the whole.
const BILLION: f64 = 1e9;

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    facts: Value,
    #[serde(flatten)]
    code: Code<'a>,
}

/// The running and blocked stacks, as they were compared.
#[derive(Default)]
struct Compared<'a> {
    endpoints: Table<&'a str>,
    groups: Table<Group>,
    /// A group, a side, and its weight there.
    amounts: Vec<(u32, u32, u64)>,
}

impl<'a> Compared<'a> {
    fn new(diff: &Diff<'a>) -> Self {
        let mut compared = Self::default();
        for (side, input) in diff.inputs.into_iter().enumerate() {
            let rows = input.profile.rows.iter().zip(&diff.tree.leaves[side]);
            let rows = rows.filter(|(row, _)| {
                matches!(measure_of(row), Some(Measure::Cpu | Measure::Blocked))
            });
            let weight = |row: &Row| input.weight.of(&row.weights) as f64;
            let scale = match diff.basis {
                Basis::Shares => BILLION / rows.clone().map(|(row, _)| weight(row)).sum::<f64>(),
                _ => 1.0,
            };
            for (row, &leaf) in rows {
                let category = match Category::of(input.profile, row) {
                    // The tree has a frame for the collector.
                    Category::Gc => Category::Native,
                    category => category,
                };
                let endpoint = endpoint_of(input.profile, row);
                let endpoint = endpoint.map_or(0, |name| number(&mut compared.endpoints, name) + 1);
                let group = [leaf as u32, category as u32, 0, endpoint, 0];
                let amount = (weight(row) * scale).round() as u64;
                compared.amounts.push((number(&mut compared.groups, group), side as u32, amount));
            }
        }
        compared
    }

    fn endpoint(&self, name: &Option<String>) -> Option<usize> {
        self.endpoints.get_index_of(name.as_deref()?)
    }

    fn add_to(&self, diff: &Diff<'_>, columns: &mut Columns<'_>) -> io::Result<()> {
        let nodes = diff.tree.nodes.iter().map(|node| (node.parent as u32, node.function as u32));
        columns.add_stacks(&nodes.collect::<Vec<_>>(), &self.groups)?;
        columns.add(self.amounts.iter().map(|&(group, _, _)| group))?;
        columns.add(self.amounts.iter().map(|&(_, side, _)| side))?;
        // They have no requests, qualities, starts, lengths or numbers of samples.
        (0..5).try_for_each(|_| columns.add(self.amounts.iter().map(|_| 0u8)))?;
        columns.add(self.amounts.iter().map(|&(_, _, amount)| amount))
    }
}

fn unit(measure: Measure) -> &'static str {
    match measure {
        Measure::Allocations => "object",
        Measure::Samples => "sample",
        _ => "time",
    }
}

fn describe_total(total: &Total, compared: &Compared<'_>) -> Value {
    json!({
        "unit": unit(total.measure),
        "amounts": total.amounts,
        "words": total.measure.words(),
        "endpoint": compared.endpoint(&total.endpoint),
    })
}

fn describe_change(change: &Change, basis: Basis, compared: &Compared<'_>, func: usize) -> Value {
    let (unit, amounts, words) = match basis {
        Basis::Shares => ("share", change.amounts.map(|share| share * BILLION), "of all samples"),
        _ => (unit(change.measure), change.amounts, change.measure.words()),
    };
    let remainder = if change.is_remainder { ", apart from the other changes" } else { "" };
    json!({
        "func": func,
        "unit": unit,
        "amounts": amounts,
        "words": format!("{words}{remainder}"),
        "endpoint": compared.endpoint(&change.endpoint),
        "chance": change.p,
    })
}

/// The unit of the stacks' amounts, and what they mean.
fn scale(diff: &Diff<'_>) -> (&'static str, String) {
    let [before, after] = diff.inputs.map(|input| duration(input.profile.duration_ns));
    let recorded = format!("Amounts are as recorded, in {before} before and {after} after");
    match (diff.basis, diff.inputs[1].weight) {
        (Basis::Shares, _) => {
            ("share", "Amounts are shares of all samples, before and after.".into())
        }
        (_, Weight::Allocations) => ("object", format!("{recorded}.")),
        (_, Weight::Wall) => {
            ("time", format!("{recorded}, without idle time and waits for the GVL or a CPU."))
        }
        _ => ("time", format!("{recorded}, on the CPU.")),
    }
}

pub fn write(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut both = Profile::default();
    let frames = diff.tree.functions.iter().map(|function| Frame {
        name: function.name.as_str().into(),
        role: Role::Work,
        line: None,
        compiled: false,
        recovered: None,
        ..function.frame.clone()
    });
    both.frames = frames.collect();
    let (compared, mut code) = (Compared::new(diff), Code::new(&both));
    let changes = diff.changes.iter().map(|change| {
        // What is left beside another change may have moved against the function as a whole.
        if !change.is_remainder {
            code.mark_change(change.function, change.amounts[1] > change.amounts[0]);
        }
        let func = code.function_of(change.function);
        describe_change(change, diff.basis, &compared, func)
    });
    let changes: Vec<Value> = changes.collect();
    let totals = listed_totals(diff).map(|total| describe_total(total, &compared));
    let (names, (unit, scale)) = (diff.inputs.map(|input| printable(input.name)), scale(diff));
    let facts = json!({
        "comparison": {
            "names": names,
            "verdict": diff.verdict(),
            "meaning": meaning(diff),
            "scale": scale,
            "totals": totals.collect::<Vec<_>>(),
            "changes": changes,
        },
        "isTimed": false,
        "title": names.join(" → "),
        "span": { "from": 0, "to": 1 },
        "startedMs": 0,
        "notes": diff.warnings,
        "weights": [{ "name": "compared", "label": "", "meaning": "", "unit": unit }],
        "initial": { "weight": "compared", "view": "all", "recovered": true, "idle": false, "fold": [] },
        "threads": names.each_ref().map(|name| json!({ "process": 0, "name": name })),
        "endpoints": compared.endpoints.iter().map(|name| printable(name)).collect::<Vec<_>>(),
        "processes": [],
        "collections": [],
        "descriptors": [],
        "requests": [],
    });
    html::write_page(&Data { facts, code }, &|columns| compared.add_to(diff, columns), out)
}
