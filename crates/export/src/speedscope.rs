//! speedscope's format, with a sampled profile for each thread.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use stackbraid_profile::aggregate::{Detail, FunctionIndex, NodeId, Profile, Weight};
use stackbraid_profile::collapsed::EMPTY_STACK;
use stackbraid_profile::text::printable;

use crate::json::line::write_line;

/// The format spells out each sample's stack. Past this many frames, equal stacks are added up.
const MAX_FRAMES_IN_TIME_ORDER: u64 = 20_000_000;
/// speedscope recurses over a stack and fails on a deep one, so that loses its middle.
const MAX_DEPTH: usize = 2000;
const LEFT_OUT: &str = "[frames left out]";

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: &'a str,
    exporter: &'a str,
    shared: Shared,
    profiles: Vec<Thread<'a>>,
}

#[derive(Serialize)]
struct Shared {
    frames: Vec<Function>,
}

#[derive(Serialize)]
struct Function {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    r#type: &'a str,
    name: String,
    unit: &'a str,
    start_value: u64,
    end_value: u64,
    samples: Stacks<'a>,
    weights: Vec<u64>,
}

/// Written one at a time, since together they can be large.
struct Stacks<'a> {
    profile: &'a Profile,
    index: &'a FunctionIndex<'a>,
    stacks: Vec<NodeId>,
}

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.stacks.iter().map(|&stack| {
            let [empty, left_out] = [0, 1].map(|place| self.index.functions.len() + place);
            let frames = self.profile.root_first(stack).into_iter();
            let mut frames: Vec<_> = frames.map(|id| self.index.of_frame[id as usize]).collect();
            if frames.len() > MAX_DEPTH {
                frames.splice(MAX_DEPTH / 2..frames.len() - MAX_DEPTH / 2, [left_out]);
            }
            if stack == 0 {
                frames.push(empty);
            }
            frames
        }))
    }
}

/// Each thread's stacks and their weights. Neighbours that are equal become one.
fn by_thread(
    profile: &Profile,
    samples: impl Iterator<Item = (usize, u64)>,
) -> BTreeMap<usize, Vec<(NodeId, u64)>> {
    let mut threads = BTreeMap::<_, Vec<(NodeId, u64)>>::new();
    for (row, weight) in samples.filter(|&(_, weight)| weight > 0) {
        let row = &profile.rows[row];
        let stacks = threads.entry(row.thread).or_default();
        match stacks.last_mut() {
            Some((stack, sum)) if *stack == row.stack => *sum = sum.saturating_add(weight),
            _ => stacks.push((row.stack, weight)),
        }
    }
    threads
}

fn samples(profile: &Profile, weight: Weight) -> BTreeMap<usize, Vec<(NodeId, u64)>> {
    let samples = profile.timeline.samples.iter();
    let in_time =
        by_thread(profile, samples.map(|one| (one.row as usize, weight.of(&one.weights))));
    let mut depths = vec![0u64];
    profile.nodes[1..].iter().for_each(|&(parent, _)| depths.push(depths[parent as usize] + 1));
    let frames: u64 = in_time.values().flatten().map(|&(stack, _)| depths[stack as usize]).sum();
    if frames <= MAX_FRAMES_IN_TIME_ORDER {
        return in_time;
    }
    by_thread(profile, profile.rows.iter().map(|row| weight.of(&row.weights)).enumerate())
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail = Detail { timeline: true, ..Detail::NONE };

/// Writes the samples of each thread in order of time, unless there are too many.
pub fn write(profile: &Profile, weight: Weight, out: &mut dyn Write) -> io::Result<()> {
    let index = FunctionIndex::of(&profile.frames);
    let functions = index.functions.iter().map(|frame| {
        let module = frame.code.as_ref().map(|at| &*at.module.path);
        let file = frame.file.as_deref().or(module).map(|file| printable(file).into());
        Function { name: printable(&frame.name).into(), file }
    });
    let marks = [EMPTY_STACK, LEFT_OUT].map(|name| Function { name: name.into(), file: None });
    let frames = functions.chain(marks).collect();

    let thread = |name: String, samples: Vec<(NodeId, u64)>| {
        let (stacks, weights): (_, Vec<_>) = samples.into_iter().unzip();
        Thread {
            r#type: "sampled",
            name,
            unit: match weight {
                Weight::Cpu | Weight::Wall => "nanoseconds",
                Weight::Memory => "bytes",
                Weight::Allocations | Weight::Samples => "none",
            },
            start_value: 0,
            end_value: weights.iter().copied().fold(0, u64::saturating_add),
            samples: Stacks { profile, index: &index, stacks },
            weights,
        }
    };
    let mut threads: Vec<_> = samples(profile, weight).into_iter().collect();
    // speedscope opens the first, so that is the one with the most time on the CPU.
    let mut cpu_ns = vec![0u64; profile.threads.len()];
    for row in &profile.rows {
        cpu_ns[row.thread] = cpu_ns[row.thread].saturating_add(row.weights.cpu_ns);
    }
    threads.sort_by_key(|&(id, _)| std::cmp::Reverse(cpu_ns[id]));
    let named = threads.into_iter().map(|(id, samples)| thread(thread_name(profile, id), samples));
    let mut profiles: Vec<_> = named.collect();
    if profiles.is_empty() {
        profiles.push(thread("no samples".into(), Vec::new()));
    }
    let document = Document {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: &profile.title(),
        exporter: concat!("stackbraid@", env!("CARGO_PKG_VERSION")),
        shared: Shared { frames },
        profiles,
    };
    write_line(&document, out)
}

fn thread_name(profile: &Profile, id: usize) -> String {
    let thread = &profile.threads[id];
    let process = &profile.processes[thread.process as usize];
    let tid = thread.tid.map(|tid| format!(", tid {tid}")).unwrap_or_default();
    match profile.is_timed() {
        true => printable(&format!("{} (pid {}{tid})", thread.name, process.pid)).into(),
        false => process.title.clone(),
    }
}
