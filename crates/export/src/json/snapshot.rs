//! Every thread's stack, as `stackbraid snapshot` reads them.

use std::io::{self, Write};

use serde::Serialize;
use stackbraid_profile::view::{DebugSource, FrameFilter};
use stackbraid_profile::{
    Frame, GcPhase, InspectedStack, InspectedThread, Inspection, Locals, Quality, RuntimeVersion,
    State, Wait, WaitReason,
};

use super::descriptor::WaitsFor;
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
    endpoint: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<&'a str>,
    waits_for: Option<JsonWait<'a>>,
    frames: Frames<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fibers: Vec<JsonFiber<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
enum JsonWait<'a> {
    Mutex(Who<'a>),
    Join(Who<'a>),
    Any {
        of: Vec<WaitsFor<'a>>,
    },
    #[serde(untagged)]
    Descriptor(WaitsFor<'a>),
}

#[derive(Serialize)]
struct JsonFiber<'a> {
    quality: Quality,
    frames: Frames<'a>,
}

#[derive(Serialize)]
struct FrameWithLocals<'a> {
    #[serde(flatten)]
    frame: JsonFrame<'a>,
    #[serde(flatten)]
    locals: Option<JsonLocals<'a>>,
}

#[derive(Serialize)]
struct JsonLocals<'a> {
    #[serde(rename = "self")]
    receiver: &'a str,
    locals: Vec<JsonLocal<'a>>,
}

#[derive(Serialize)]
struct JsonLocal<'a> {
    name: &'a str,
    value: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
}

impl<'a> From<&'a Locals> for JsonLocals<'a> {
    fn from(locals: &'a Locals) -> Self {
        let variables = locals.variables.iter().map(|variable| JsonLocal {
            name: &variable.name,
            value: variable.value.clone() + variable.mark(),
            stale: variable.may_be_stale,
        });
        Self { receiver: &locals.receiver, locals: variables.collect() }
    }
}

struct Frames<'a>(Vec<(Frame, Option<&'a Locals>)>);

impl Serialize for Frames<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|(frame, locals)| FrameWithLocals {
            frame: frame.into(),
            locals: locals.map(Into::into),
        }))
    }
}

/// Writes one process as one line.
pub fn write_snapshot<'a>(
    inspection: &'a Inspection,
    filter: FrameFilter,
    debug: DebugSource<'_>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let who = |index: usize| Who {
        tid: inspection.threads[index].tid,
        name: &inspection.threads[index].name,
    };
    let wait = |thread: &'a InspectedThread| match (thread.waits_for, &thread.descriptors[..]) {
        (Some(Wait { reason, thread }), _) => Some(match reason {
            WaitReason::Mutex => JsonWait::Mutex(who(thread)),
            WaitReason::Join => JsonWait::Join(who(thread)),
        }),
        (None, []) => None,
        (None, [one]) => Some(JsonWait::Descriptor(one.into())),
        (None, several) => Some(JsonWait::Any { of: several.iter().map(Into::into).collect() }),
    };
    let mut frames = |stack: &'a InspectedStack| Frames(stack.shown(filter, debug));
    let threads = inspection.threads.iter().enumerate().map(|(index, thread)| JsonThread {
        who: who(index),
        ractor: thread.ractor,
        state: thread.activity.state,
        holds_gvl: thread.activity.holds_gvl,
        gc: thread.activity.gc,
        quality: thread.activity.quality,
        endpoint: thread.endpoint.as_deref(),
        path: thread.path.as_deref(),
        waits_for: wait(thread),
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
