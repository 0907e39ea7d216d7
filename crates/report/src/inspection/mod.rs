//! What `stackbraid snapshot` prints.

mod columns;
mod text;

use std::io::{self, Write};

use serde::Serialize;
use stackbraid_profile::{
    Frame, GcPhase, Inspection, Quality, RuntimeVersion, Stack, State, WaitReason,
};

use crate::json::{JsonFrame, write_line};
use crate::{DebugSource, Lens};

/// Writes inspections.
pub struct Printer<'a> {
    /// Which frames to show.
    pub lens: Lens,
    /// Where names, lines and inlined frames of native code come from.
    pub debug: DebugSource<'a>,
    /// Whether text may be coloured.
    pub colour: bool,
}

/// The cycles of threads that wait for one another, as indices.
fn deadlocks(inspection: &Inspection) -> Vec<Vec<usize>> {
    let threads = &inspection.threads;
    let cycle_from = |first: usize| {
        let waits =
            std::iter::successors(threads[first].waits_for, |wait| threads[wait.thread].waits_for);
        let mut cycle: Vec<usize> = waits.map(|wait| wait.thread).take(threads.len()).collect();
        cycle.truncate(cycle.iter().position(|&thread| thread == first)? + 1);
        cycle.rotate_right(1);
        // Each cycle is reported once, from its first thread.
        cycle.iter().all(|&thread| thread >= first).then_some(cycle)
    };
    (0..threads.len()).filter_map(cycle_from).collect()
}

#[derive(Serialize)]
struct JsonProcess<'a> {
    pid: u32,
    process: &'a str,
    runtime: Option<&'a RuntimeVersion>,
    threads: Vec<JsonThread<'a>>,
    deadlocks: Vec<Vec<Who<'a>>>,
}

#[derive(Serialize)]
struct Who<'a> {
    tid: Option<u32>,
    name: &'a str,
}

#[derive(Serialize)]
struct JsonThread<'a> {
    #[serde(flatten)]
    who: Who<'a>,
    ractor: Option<u32>,
    state: State,
    holds_gvl: Option<bool>,
    gc: Option<GcPhase>,
    quality: Quality,
    waits_for: Option<JsonWait<'a>>,
    frames: Frames,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fibers: Vec<JsonFiber>,
}

#[derive(Serialize)]
struct JsonWait<'a> {
    reason: WaitReason,
    #[serde(flatten)]
    who: Who<'a>,
}

#[derive(Serialize)]
struct JsonFiber {
    quality: Quality,
    frames: Frames,
}

struct Frames(Vec<Frame>);

impl Serialize for Frames {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(JsonFrame::from))
    }
}

impl Printer<'_> {
    fn frames(&mut self, lens: Lens, stack: &Stack) -> Vec<Frame> {
        lens.apply(stack, &mut |frame| (self.debug)(frame.code.as_ref()?))
    }

    /// Writes one line of JSON.
    pub fn write_json(&mut self, inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
        let who = |index: usize| Who {
            tid: inspection.threads[index].tid,
            name: &inspection.threads[index].name,
        };
        let mut frames = |stack| Frames(self.frames(self.lens, stack));
        let threads = inspection.threads.iter().enumerate().map(|(index, thread)| JsonThread {
            who: who(index),
            ractor: thread.ractor,
            state: thread.activity.state,
            holds_gvl: thread.activity.holds_gvl,
            gc: thread.activity.gc,
            quality: thread.activity.quality,
            waits_for: thread
                .waits_for
                .map(|wait| JsonWait { reason: wait.reason, who: who(wait.thread) }),
            frames: frames(&thread.stack),
            fibers: thread
                .fibers
                .iter()
                .map(|(quality, stack)| JsonFiber { quality: *quality, frames: frames(stack) })
                .collect(),
        });
        let process = JsonProcess {
            pid: inspection.pid,
            process: &inspection.title,
            runtime: inspection.runtime.as_ref(),
            threads: threads.collect(),
            deadlocks: deadlocks(inspection)
                .into_iter()
                .map(|cycle| cycle.into_iter().map(who).collect())
                .collect(),
        };
        write_line(&process, out)
    }
}
