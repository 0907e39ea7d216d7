//! A profile: every stack, with all that is known of it.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use stackbraid_profile::aggregate::{Detail, Profile, SeenRequest, Weight};
use stackbraid_profile::text::seconds;
use stackbraid_profile::{Clock, GcPhase, Quality, State};

use super::descriptor::WaitsFor;
use super::frame::JsonFrame;
use super::gc;
use super::line::write_line;

#[derive(Serialize)]
struct Report<'a> {
    backend: &'a str,
    fallback_reason: Option<&'a str>,
    rate_hz: u32,
    clock: Clock,
    duration_s: f64,
    end_reason: Option<&'a str>,
    warnings: &'a [String],
    samples: Samples,
    stacks: Stacks<'a>,
    requests: Vec<JsonRequest<'a>>,
    requests_truncated: bool,
    collections: Vec<serde_json::Value>,
    heap: Vec<serde_json::Value>,
}

#[derive(Serialize)]
struct Samples {
    exact: serde_json::Value,
    transitional: u64,
    partial: u64,
    lost: u64,
}

#[derive(Serialize)]
struct JsonRow<'a> {
    pid: u32,
    process: &'a str,
    tid: Option<u32>,
    thread: &'a str,
    ractor: Option<u32>,
    endpoint: Option<&'a str>,
    state: State,
    idle: bool,
    waits_for: Option<WaitsFor<'a>>,
    holds_gvl: Option<bool>,
    gc: Option<GcPhase>,
    quality: Quality,
    samples: serde_json::Value,
    cpu_s: f64,
    wall_s: f64,
    allocations: Option<u64>,
    memory_bytes: Option<u64>,
    frames: Vec<JsonFrame<'a>>,
}

#[derive(Serialize)]
struct JsonRequest<'a> {
    id: u64,
    endpoint: &'a str,
    pid: u32,
    tid: Option<u32>,
    start_s: f64,
    duration_s: f64,
    ended: bool,
    cpu_s: f64,
    gc_s: f64,
    runnable_s: f64,
    waiting_for_gvl_s: f64,
    blocked_s: f64,
    path: Option<&'a str>,
}

impl<'a> JsonRequest<'a> {
    fn new(profile: &'a Profile, request: &'a SeenRequest) -> Self {
        let (thread, spent) = (&profile.threads[request.thread], request.spent);
        Self {
            id: request.id,
            endpoint: &profile.endpoints[request.endpoint as usize],
            pid: profile.processes[thread.process as usize].pid,
            tid: thread.tid,
            start_s: seconds(request.start_ns),
            duration_s: seconds(request.duration_ns),
            ended: request.is_over,
            cpu_s: seconds(spent.cpu_ns.saturating_add(spent.gc_ns)),
            gc_s: seconds(spent.gc_ns),
            runnable_s: seconds(spent.waiting_for_cpu_ns),
            waiting_for_gvl_s: seconds(spent.waiting_for_gvl_ns),
            blocked_s: seconds(spent.blocked_ns),
            path: request.path.as_deref(),
        }
    }
}

/// A whole number, unless collapsed stacks had fractions.
fn count(profile: &Profile, samples: u64) -> serde_json::Value {
    if profile.count_decimals == 0 { samples.into() } else { profile.unscaled(samples).into() }
}

/// Written one at a time, since together they can be large.
struct Stacks<'a>(&'a Profile);

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let profile = self.0;
        let mut rows: Vec<_> = profile.rows.iter().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.weights.wall_ns));
        serializer.collect_seq(rows.into_iter().map(|row| {
            let (process, thread) = (profile.process_of(row), &profile.threads[row.thread]);
            JsonRow {
                pid: process.pid,
                process: &process.title,
                tid: thread.tid,
                thread: &thread.name,
                ractor: thread.ractor,
                endpoint: row.endpoint.map(|index| &*profile.endpoints[index as usize]),
                state: row.activity.state,
                idle: row.is_idle,
                waits_for: row
                    .descriptor
                    .map(|index| (&profile.descriptors[index as usize]).into()),
                holds_gvl: row.activity.holds_gvl,
                gc: row.activity.gc,
                quality: row.activity.quality,
                samples: count(profile, row.weights.samples),
                cpu_s: seconds(row.weights.cpu_ns),
                wall_s: seconds(row.weights.wall_ns),
                allocations: profile.start.allocations.then_some(row.weights.allocations),
                memory_bytes: profile.start.memory.then_some(row.weights.memory_bytes),
                frames: profile
                    .root_first(row.stack)
                    .into_iter()
                    .map(|id| profile.frame(id).into())
                    .collect(),
            }
        }))
    }
}

/// What [`write()`] needs of a profile.
pub const DETAIL: Detail =
    Detail { lines: true, heap_figures: true, ruby_labels: true, ..Detail::NONE };

/// Every weight is written.
pub fn write(profile: &Profile, _: Weight, out: &mut dyn Write) -> io::Result<()> {
    let counts = profile.samples_by_quality();
    let pid = |process: u32| profile.processes[process as usize].pid;
    let report = Report {
        backend: &profile.start.backend,
        fallback_reason: profile.start.fallback_reason.as_deref(),
        rate_hz: profile.start.rate_hz,
        clock: profile.start.clock,
        duration_s: seconds(profile.duration_ns),
        end_reason: profile.end_reason.as_deref(),
        warnings: &profile.warnings,
        samples: Samples {
            exact: count(profile, counts[&Quality::Exact]),
            transitional: counts[&Quality::Transitional],
            partial: counts[&Quality::Partial],
            lost: profile.lost,
        },
        stacks: Stacks(profile),
        requests: profile.requests.iter().map(|one| JsonRequest::new(profile, one)).collect(),
        requests_truncated: profile.has_more_requests,
        collections: profile
            .gc
            .collections
            .iter()
            .map(|one| gc::collection(pid(one.process), one))
            .collect(),
        heap: profile
            .gc
            .readings
            .iter()
            .map(|reading| gc::reading(pid(reading.process), reading))
            .collect(),
    };
    write_line(&report, out)
}
