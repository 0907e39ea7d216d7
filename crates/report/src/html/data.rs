//! What the page knows apart from its columns. `page/src/types.d.ts` describes it.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use stackbraid_profile::aggregate::{Profile, Table, Weight};
use stackbraid_profile::text::{duration, printable, short_title};
use stackbraid_profile::{Clock, Collection, Kind};

use super::code::Code;

/// Of each process, the page gets about this many collections and this many readings of the heap.
const POINTS: usize = 5000;

/// The threads and processes that have anything in the profile, renumbered.
pub struct Population {
    threads: Table<usize>,
    processes: Table<u32>,
}

impl Population {
    pub fn of(profile: &Profile) -> Self {
        let threads: BTreeSet<usize> = profile.rows.iter().map(|row| row.thread).collect();
        let processes: BTreeSet<u32> =
            threads.iter().map(|&id| profile.threads[id].process).collect();
        Self { threads: threads.into_iter().collect(), processes: processes.into_iter().collect() }
    }

    pub fn thread(&self, id: usize) -> u32 {
        self.threads.get_index_of(&id).expect("a row's thread has a row") as u32
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    is_timed: bool,
    span: Value,
    started_ms: u64,
    backend: String,
    rate_hz: u32,
    lost: u64,
    notes: Vec<String>,
    source_command: Option<&'a str>,
    language: Option<&'static str>,
    weights: Vec<&'static str>,
    initial: Value,
    processes: Vec<Value>,
    threads: Vec<Value>,
    #[serde(flatten)]
    code: Code<'a>,
}

fn weight_name(weight: Weight) -> &'static str {
    match weight {
        Weight::Wall => "wall",
        Weight::Cpu | Weight::Samples => "cpu",
        Weight::Allocations => "allocations",
    }
}

/// In a long recording, neighbours of one kind stand as the one that paused longest.
fn collections(profile: &Profile, process: u32) -> Vec<Value> {
    let own = profile.gc.collections.iter().filter(|one| one.process == process);
    let (major, minor): (Vec<&Collection>, Vec<_>) = own.partition(|one| one.major);
    let groups = [&major, &minor].map(|all| all.chunks(all.len().div_ceil(POINTS).max(1)));
    let merged = groups.into_iter().flatten().filter_map(|group| {
        let sum =
            |figure: fn(&&Collection) -> u64| group.iter().map(figure).fold(0, u64::saturating_add);
        let longest = group.iter().max_by_key(|one| one.longest_pause_ns)?;
        Some(json!({
            "start": profile.timeline.place(process, longest.start_ns),
            "collections": sum(|one| one.collections),
            "majors": sum(|one| one.major.into()),
            "pause": longest.pause_ns,
            "longest": longest.longest_pause_ns,
            "reason": longest.reason.as_deref().map(printable),
            "cause": longest.cause_text().as_deref().map(printable),
        }))
    });
    merged.collect()
}

fn process(profile: &Profile, index: u32) -> Value {
    let process = &profile.processes[index as usize];
    let sizes: Vec<_> = profile.gc.sizes.iter().filter(|size| size.process == index).collect();
    let heap = sizes.iter().step_by(sizes.len().div_ceil(POINTS).max(1)).map(|size| {
        let time = profile.timeline.place(index, size.time_ns);
        json!({ "time": time, "heap": size.heap, "resident": size.resident })
    });
    let runtime = process.runtime.as_ref().map(|one| format!("{} {}", one.name, one.version));
    json!({
        "pid": process.pid,
        "title": short_title(&process.title),
        "runtime": runtime.as_deref().map(printable),
        "collections": collections(profile, index),
        "heap": heap.collect::<Vec<_>>(),
    })
}

fn notes(profile: &Profile) -> Vec<String> {
    let fallback =
        profile.start.fallback_reason.iter().map(|why| format!("It fell back from eBPF: {why}."));
    let resolution_ns = profile.timeline.resolution_ns;
    let merging = (resolution_ns > 0).then(|| {
        let resolution = duration(resolution_ns);
        format!("The recording is long, so equal samples were merged up to {resolution}: totals are exact, and short spans rough.")
    });
    let notes = fallback.chain(merging).chain(profile.warnings.iter().cloned());
    notes.map(|note| printable(&note).into()).collect()
}

impl<'a> Data<'a> {
    pub fn new(profile: &'a Profile, weight: Weight, population: &Population) -> Self {
        let (selection, start) = (&profile.selection, &profile.start);
        let has = |kind| profile.frames.iter().any(|frame| frame.kind == kind);
        let is_offered = |&other: &Weight| match other {
            _ if other == weight => true,
            Weight::Wall => profile.is_timed() && start.clock == Clock::Wall,
            other => profile.measures().contains(&other),
        };
        let weights = [Weight::Wall, Weight::Cpu, Weight::Allocations, Weight::Samples];
        let threads = population.threads.iter().map(|&id| &profile.threads[id]).map(|thread| {
            let process = population.processes.get_index_of(&thread.process);
            json!({ "process": process, "tid": thread.tid, "name": printable(&thread.name) })
        });
        let from = selection.span.start;
        Self {
            is_timed: profile.is_timed(),
            span: json!({ "from": from, "to": from.saturating_add(profile.duration_ns.max(1)) }),
            started_ms: start.unix_ns / 1_000_000,
            backend: printable(&start.backend).into(),
            rate_hz: start.rate_hz,
            lost: profile.lost,
            notes: notes(profile),
            source_command: profile.source_command.as_deref(),
            language: match (has(Kind::Ruby), has(Kind::Dotnet)) {
                (true, true) => Some("Managed"),
                (is_ruby, is_dotnet) => is_ruby.then_some("Ruby").or(is_dotnet.then_some(".NET")),
            },
            weights: weights.into_iter().filter(is_offered).map(weight_name).collect(),
            initial: json!({
                "weight": weight_name(weight),
                "view": selection.filter.view.name(),
                "recovered": selection.filter.recovered,
                "fold": selection.fold,
            }),
            processes: population.processes.iter().map(|&index| process(profile, index)).collect(),
            threads: threads.collect(),
            code: Code::new(profile),
        }
    }
}
