//! Callgrind's format, which KCachegrind and `callgrind_annotate` read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use stackbraid_profile::Weights;
use stackbraid_profile::aggregate::{Detail, FunctionIndex, Profile, Table, Weight};
use stackbraid_profile::collapsed::EMPTY_STACK;
use stackbraid_profile::text::printable;

const UNKNOWN: &str = "???";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function<'a> {
    object: &'a str,
    file: &'a str,
    name: &'a str,
}

/// A function, its line, and what it calls there.
type Site = (usize, u32, Option<usize>);

/// Readers add up the calls of a function to get its total. So each stack begins at a root that
/// nothing calls, and only the outermost call of a recursion has a cost.
fn costs<'a>(profile: &'a Profile) -> (Vec<Function<'a>>, BTreeMap<Site, Weights>) {
    let index = FunctionIndex::of(&profile.frames);
    // Readers know a function by its file and name alone.
    let mut functions = Table::default();
    let of_function = index.functions.iter().map(|frame| {
        let object = frame.code.as_ref().map_or(UNKNOWN, |at| &at.module.path);
        let file = frame.file.as_deref().unwrap_or(object);
        functions.insert_full(Function { object, file, name: &frame.name }).0
    });
    let of_function: Vec<usize> = of_function.collect();
    let [root, empty] = ["[all]", EMPTY_STACK]
        .map(|name| functions.insert_full(Function { object: UNKNOWN, file: UNKNOWN, name }).0);

    let mut costs = rustc_hash::FxHashMap::<Site, Weights>::default();
    let mut last_row = vec![0; functions.len()];
    for (row, number) in profile.rows.iter().zip(1..) {
        let frames = profile.root_first(row.stack).into_iter().map(|id| {
            let (frame, function) = (profile.frame(id), of_function[index.of_frame[id as usize]]);
            let is_in_file = frame.file.as_deref() == Some(functions[function].file);
            (function, if is_in_file { frame.line.unwrap_or(0) } else { 0 })
        });
        let mut caller = (root, 0);
        for callee in frames.chain((row.stack == 0).then_some((empty, 0))) {
            let cost = costs.entry((caller.0, caller.1, Some(callee.0))).or_default();
            if std::mem::replace(&mut last_row[callee.0], number) != number {
                *cost += row.weights;
            }
            caller = callee;
        }
        *costs.entry((caller.0, caller.1, None)).or_default() += row.weights;
    }
    (functions.into_iter().collect(), costs.into_iter().collect())
}

/// A name is spelled out once, and then stands as its number.
#[derive(Default)]
struct Names<'a>(Table<&'a str>);

impl<'a> Names<'a> {
    fn spell(&mut self, name: &'a str) -> String {
        match self.0.insert_full(name) {
            (index, false) => format!("({})", index + 1),
            (index, true) if name.trim().is_empty() => format!("({}) {UNKNOWN}", index + 1),
            (index, true) => format!("({}) {}", index + 1, printable(name)),
        }
    }
}

fn event(weight: Weight) -> &'static str {
    match weight {
        Weight::Cpu => "CpuNs",
        Weight::Wall => "WallNs",
        Weight::Allocations => "Allocations",
        Weight::Memory => "MemoryBytes",
        Weight::Samples => "Samples",
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { lines: true, ..Detail::NONE };

/// Every weight is written; `weight` comes first, and so is the one that a reader sorts by.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let others = profile.measures().into_iter().chain([Weight::Samples]);
    let weights: Vec<_> = [weight].into_iter().chain(others.filter(|&one| one != weight)).collect();
    let joined = |word: &dyn Fn(Weight) -> String| {
        weights.iter().map(|&weight| word(weight)).collect::<Vec<_>>().join(" ")
    };
    writeln!(out, "# callgrind format\nversion: 1\ncreator: stackbraid")?;
    writeln!(out, "cmd: {}\npositions: line", profile.title())?;
    writeln!(out, "events: {}", joined(&|weight| event(weight).into()))?;
    writeln!(out, "summary: {}", joined(&|weight| profile.total(weight).to_string()))?;

    let (functions, costs) = costs(profile);
    let [mut objects, mut files, mut names] = std::array::from_fn(|_| Names::default());
    let mut write_function = |id: usize, caller: Option<usize>, out: &mut dyn Write| {
        let Function { object, file, name } = functions[id];
        let prefix = if caller.is_some() { "c" } else { "" };
        writeln!(out, "{prefix}ob={}", objects.spell(object))?;
        // `callgrind_annotate` shortens a caller's path but not a callee's, and then sees two files.
        if caller.is_none_or(|caller| functions[caller].file != file) {
            writeln!(out, "{prefix}fl={}", files.spell(file))?;
        }
        writeln!(out, "{prefix}fn={}", names.spell(name))
    };
    let mut current = None;
    for ((function, line, callee), cost) in costs {
        if current.replace(function) != Some(function) {
            writeln!(out)?;
            write_function(function, None, out)?;
        }
        if let Some(callee) = callee {
            write_function(callee, Some(function), out)?;
            // Sampling can't count calls, and readers skip a call that was made 0 times.
            writeln!(out, "calls=1 0")?;
        }
        writeln!(out, "{line} {}", joined(&|weight| weight.of(&cost).to_string()))?;
    }
    Ok(())
}
