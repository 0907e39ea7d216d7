//! A profile: every stack, with all that is known of it.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use stackbraid_profile::aggregate::{Detail, Profile, Weight};
use stackbraid_profile::text::seconds;
use stackbraid_profile::{Clock, GcPhase, Quality, State};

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
    collections: Vec<serde_json::Value>,
    heap: Vec<serde_json::Value>,
}

#[derive(Serialize)]
struct Samples {
    exact: u64,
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
    state: State,
    holds_gvl: Option<bool>,
    gc: Option<GcPhase>,
    quality: Quality,
    samples: u64,
    cpu_s: f64,
    wall_s: f64,
    allocations: Option<u64>,
    frames: Vec<JsonFrame<'a>>,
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
                state: row.activity.state,
                holds_gvl: row.activity.holds_gvl,
                gc: row.activity.gc,
                quality: row.activity.quality,
                samples: row.weights.samples,
                cpu_s: seconds(row.weights.cpu_ns),
                wall_s: seconds(row.weights.wall_ns),
                allocations: profile.start.allocations.then_some(row.weights.allocations),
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
pub const DETAIL: Detail = Detail { lines: true, heap_figures: true, ..Detail::NONE };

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
            exact: counts[&Quality::Exact],
            transitional: counts[&Quality::Transitional],
            partial: counts[&Quality::Partial],
            lost: profile.lost,
        },
        stacks: Stacks(profile),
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
