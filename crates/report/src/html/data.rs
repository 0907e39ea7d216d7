//! What the page knows apart from its columns. `page/src/types.d.ts` describes it.

use serde::Serialize;
use serde_json::{Value, json};
use stackbraid_profile::Clock;
use stackbraid_profile::aggregate::{Profile, SLOW_REQUEST_NS, SeenRequest, Table, Weight, number};
use stackbraid_profile::text::{duration, printable, short_title};

use super::code::Code;
use super::heap_track;
use super::population::Population;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    is_timed: bool,
    title: Option<String>,
    span: Value,
    started_ms: u64,
    backend: String,
    rate_hz: u32,
    sample_scale: f64,
    lost: u64,
    notes: Vec<String>,
    source_command: Option<&'a str>,
    weights: Vec<Value>,
    initial: Value,
    processes: Vec<Value>,
    threads: Vec<Value>,
    collections: Vec<Value>,
    endpoints: Vec<String>,
    descriptors: Vec<String>,
    requests: Vec<Value>,
    slow_request_ms: u64,
    #[serde(flatten)]
    code: Code<'a>,
}

/// The weights that the page can switch between. `first` is the one that it opens with.
pub fn offered_weights(profile: &Profile, first: Weight) -> Vec<Weight> {
    let has_waits = profile.is_timed() && profile.start.clock == Clock::Wall;
    let mut weights = profile.measures();
    weights.retain(|&weight| weight != Weight::Wall || has_waits);
    if !weights.contains(&first) {
        weights.push(first);
    }
    weights.sort_by_key(|&weight| weight != Weight::Wall);
    weights
}

fn describe_weight(weight: Weight) -> Value {
    let (name, label, unit, meaning) = match weight {
        Weight::Wall => ("wall", "Wall", "time", "Wall time: on and off the CPU"),
        Weight::Cpu => ("cpu", "CPU", "time", "Time on the CPU"),
        Weight::Samples => ("samples", "Samples", "sample", "The number of samples"),
        Weight::Memory => (
            "memory",
            "Memory",
            "byte",
            "Memory that a stack touched first; `stackbraid heap` says what keeps it",
        ),
        Weight::Allocations => {
            ("allocations", "Allocations", "object", "Objects allocated, as an estimate")
        }
    };
    json!({ "name": name, "label": label, "unit": unit, "meaning": meaning })
}

fn process(profile: &Profile, index: u32) -> Value {
    let process = &profile.processes[index as usize];
    let runtime = process.runtime.as_ref().map(|one| format!("{} {}", one.name, one.version));
    json!({
        "pid": process.pid,
        "title": short_title(&process.title),
        "runtime": runtime.as_deref().map(printable),
        "heap": heap_track::sizes(profile, index),
    })
}

fn request(profile: &Profile, population: &Population, request: &SeenRequest) -> Value {
    let stall = profile.stall(request).map(|stall| {
        json!({
            "category": stall.category as u8,
            "time": stall.ns,
            "own": stall.own,
            "method": stall.method,
            "descriptor": stall.descriptor,
        })
    });
    json!({
        "id": request.id,
        "endpoint": request.endpoint,
        "thread": population.thread(request.thread),
        // The address holds times to the microsecond.
        "from": request.start_ns / 1000 * 1000,
        "to": request.start_ns.saturating_add(request.duration_ns) / 1000 * 1000,
        "isOver": request.is_over,
        "path": request.path.as_deref().map(printable),
        "stall": stall,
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
        let mut gvls = Table::default();
        let threads = population.threads.iter().map(|&id| &profile.threads[id]).map(|thread| {
            let process = population.processes.get_index_of(&thread.process);
            let gvl = number(&mut gvls, (thread.process, thread.ractor));
            let name = printable(&thread.name);
            json!({ "process": process, "tid": thread.tid, "name": name, "gvl": gvl })
        });
        let collections = population.processes.iter().enumerate();
        let collections = collections
            .flat_map(|(number, &index)| heap_track::collections(profile, index, number));
        let descriptors = profile.descriptors.iter().map(|one| printable(one.name()).into());
        let requests = population.requests.iter().map(|&index| &profile.requests[index]);
        let from = selection.span.start;
        Self {
            is_timed: profile.is_timed(),
            title: profile.heading.as_deref().map(|text| printable(text).into()),
            span: json!({ "from": from, "to": from.saturating_add(profile.duration_ns.max(1)) }),
            started_ms: start.unix_ns / 1_000_000,
            backend: printable(&start.backend).into(),
            rate_hz: start.rate_hz,
            sample_scale: profile.unscaled(1),
            lost: profile.lost,
            notes: notes(profile),
            source_command: profile.source_command.as_deref(),
            weights: offered_weights(profile, weight).into_iter().map(describe_weight).collect(),
            initial: json!({
                "weight": describe_weight(weight)["name"],
                "view": selection.filter.view.name(),
                "recovered": selection.filter.recovered,
                "idle": selection.idle,
                "fold": selection.fold,
            }),
            processes: population.processes.iter().map(|&index| process(profile, index)).collect(),
            threads: threads.collect(),
            collections: collections.collect(),
            endpoints: profile.endpoints.iter().map(|name| printable(name).into()).collect(),
            descriptors: descriptors.collect(),
            requests: requests.map(|one| request(profile, population, one)).collect(),
            slow_request_ms: SLOW_REQUEST_NS / 1_000_000,
            code: Code::new(profile),
        }
    }
}
