//! Every thread's stack, as `stackbraid snapshot` reads them.

use std::io::{self, Write};

use serde::Serialize;
use stackbraid_profile::view::{DebugSource, FrameFilter};
use stackbraid_profile::{
    Frame, GcPhase, Inspection, Quality, RuntimeVersion, Stack, State, WaitReason,
};

use super::frame::JsonFrame;
use super::line::write_line;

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

/// Writes one process as one line.
pub fn write_snapshot(
    inspection: &Inspection,
    filter: FrameFilter,
    debug: DebugSource<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let who = |index: usize| Who {
        tid: inspection.threads[index].tid,
        name: &inspection.threads[index].name,
    };
    let mut frames = |stack: &Stack| Frames(filter.apply(stack, debug));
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
        deadlocks: inspection
            .deadlocks()
            .into_iter()
            .map(|cycle| cycle.into_iter().map(who).collect())
            .collect(),
    };
    write_line(&process, out)
}
