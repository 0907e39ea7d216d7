//! The tables of functions.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use stackbraid_profile::Frame;
use stackbraid_profile::aggregate::{FunctionIndex, place, short_file};
use stackbraid_profile::text::{mark, printable};

use super::part::{Part, heaviest};

struct Function<'a> {
    frame: &'a Frame,
    own: u64,
    total: u64,
    is_always_recovered: bool,
    /// The weight that it passed to each function that it called.
    callees: FxHashMap<usize, u64>,
    /// For its own weight, the nearest method.
    under: FxHashMap<usize, u64>,
}

pub struct Functions<'a> {
    part: Part<'a>,
    whole: u64,
    functions: Vec<Function<'a>>,
}

/// The last parts of a long path, which say the most.
pub fn short_path(path: &str) -> &str {
    path.rmatch_indices('/').nth(2).map_or(path, |(slash, _)| &path[slash + 1..])
}

impl<'a> Functions<'a> {
    pub fn new(part: Part<'a>) -> Self {
        let FunctionIndex { functions, of_frame } = FunctionIndex::of(&part.profile.frames);
        let new = |frame| {
            let (callees, under) = Default::default();
            Function { frame, own: 0, total: 0, is_always_recovered: true, callees, under }
        };
        let mut functions: Vec<_> = functions.into_iter().map(new).collect();
        for (frame, &id) in part.profile.frames.iter().zip(&of_frame) {
            functions[id].is_always_recovered &= frame.recovered.is_some();
        }

        // A function that is on a stack many times counts once.
        let mut last_row = vec![usize::MAX; functions.len()];
        for (number, (row, weight)) in part.rows().enumerate() {
            let frames = || {
                part.profile
                    .leaf_first(row.stack)
                    .map(|id| (of_frame[id as usize], part.profile.frame(id)))
            };
            let add = |sum: &mut u64| *sum = sum.saturating_add(weight);
            let mut callee = None;
            for (id, _) in frames() {
                if std::mem::replace(&mut last_row[id], number) != number {
                    let function = &mut functions[id];
                    add(&mut function.total);
                    add(callee.map_or(&mut function.own, |callee| {
                        function.callees.entry(callee).or_default()
                    }));
                }
                callee = Some(id);
            }
            if let Some((leaf, _)) = frames().next()
                && let Some((ruby, _)) = frames().find(|(_, frame)| frame.kind.is_method())
            {
                add(functions[leaf].under.entry(ruby).or_default());
            }
        }
        Self { part, whole: part.total(), functions }
    }

    fn name(&self, id: usize) -> String {
        printable(&self.functions[id].frame.name).into_owned()
    }

    fn describe(&self, id: usize, with_caller: bool) -> String {
        let function = &self.functions[id];
        let name = self.name(id);
        let mut notes = Vec::new();
        notes.extend(
            place(function.frame)
                .filter(|place| !name.starts_with(place) && !name.contains(short_file(place)))
                .map(|place| printable(short_path(place)).into_owned()),
        );
        if function.is_always_recovered {
            notes.extend(mark(function.frame).map(Into::into));
        }
        let callers = function.under.iter().map(|(&caller, &weight)| (caller, weight));
        if let Some(&(caller, weight)) =
            heaviest(callers, 1).first().filter(|&&(caller, _)| with_caller && caller != id)
            && weight > function.own / 2
        {
            notes.push(format!(
                "{}under {}",
                if weight < function.own / 10 * 9 { "mostly " } else { "" },
                self.name(caller)
            ));
        }
        if notes.is_empty() { name } else { format!("{name}  ({})", notes.join(", ")) }
    }

    fn write(
        &self,
        title: &str,
        mut top: Vec<(usize, u64)>,
        with_caller: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        top.retain(|&(_, weight)| weight > 0);
        if !top.is_empty() {
            writeln!(out, "\n{title}")?;
        }
        top.into_iter().try_for_each(|(id, weight)| {
            writeln!(
                out,
                "{}  {}",
                self.part.columns(weight, self.whole),
                self.describe(id, with_caller)
            )
        })
    }

    pub fn write_by_self(&self, what: &str, count: usize, out: &mut dyn Write) -> io::Result<()> {
        let top = heaviest(self.functions.iter().map(|function| function.own).enumerate(), count);
        self.write(&format!("Top functions by self {what}"), top, true, out)
    }

    pub fn write_by_total(&self, what: &str, count: usize, out: &mut dyn Write) -> io::Result<()> {
        // A framework is dozens of functions that each hand all their time to the next.
        let is_wrapper = |function: &Function<'_>| {
            function.callees.values().any(|&passed| passed >= function.total / 20 * 19)
        };
        let is_crowded =
            self.functions.iter().filter(|function| function.total > self.whole / 3).count()
                > count;
        let shown = self
            .functions
            .iter()
            .enumerate()
            .filter(|(_, function)| !(is_crowded && is_wrapper(function)));
        let top = heaviest(shown.map(|(id, function)| (id, function.total)), count);
        let note = if is_crowded { " (wrappers hidden)" } else { "" };
        self.write(&format!("Top functions by total {what}{note}"), top, false, out)
    }
}
