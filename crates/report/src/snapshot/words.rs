//! What is said about a thread or a frame.

use stackbraid_profile::text::{self, printable};
use stackbraid_profile::{
    Descriptor, Frame, GcPhase, InspectedThread, Inspection, Quality, State, WaitReason,
};

pub fn who(thread: &InspectedThread) -> String {
    let tid = thread.tid.map_or("parked".to_owned(), |tid| format!("tid {tid}"));
    format!("\"{}\" ({tid})", printable(&thread.name))
}

pub fn wait(inspection: &Inspection, thread: &InspectedThread) -> Option<String> {
    if let Some(wait) = thread.waits_for {
        let other = who(&inspection.threads[wait.thread]);
        return Some(match wait.reason {
            WaitReason::Mutex => format!("waits for a Mutex or Monitor that {other} owns"),
            WaitReason::Join => format!("waits to join {other}"),
        });
    }
    let names = thread.descriptors.iter().map(
        |(Descriptor::Socket(name) | Descriptor::File(name) | Descriptor::Pipe(name))| {
            printable(name)
        },
    );
    let names = names.collect::<Vec<_>>().join(" or ");
    (!names.is_empty()).then(|| format!("waits for {names}"))
}

/// What it is doing, and what it waits for.
pub fn status(inspection: &Inspection, thread: &InspectedThread) -> String {
    let activity = thread.activity;
    let mut notes = vec![text::state(activity.state, activity.holds_gvl).to_owned()];
    if activity.state == State::Running && activity.holds_gvl == Some(true) {
        notes.push("holds the GVL".to_owned());
    }
    notes.extend(activity.gc.map(collecting));
    notes.extend(wait(inspection, thread));
    notes.join(", ")
}

/// The request or job that it serves.
pub fn work(thread: &InspectedThread) -> Option<String> {
    let parts: Vec<_> =
        thread.endpoint.iter().chain(&thread.path).map(|part| printable(part)).collect();
    (!parts.is_empty()).then(|| parts.join(" "))
}

pub fn quality_note(quality: Quality) -> &'static str {
    match quality {
        Quality::Exact => "",
        Quality::Transitional => " [caught in a call or return]",
        Quality::Partial => " [partial]",
    }
}

pub fn place(frame: &Frame) -> String {
    let line =
        frame.line.map(|line| format!(":{}{line}", if frame.line_approximate { "~" } else { "" }));
    let place = match (&frame.file, &frame.code) {
        (Some(file), _) => format!("{file}{}", line.unwrap_or_default()),
        (None, Some(at)) if !frame.name.starts_with(at.module.file_name()) => {
            at.module.file_name().to_owned()
        }
        _ => String::new(),
    };
    printable(&place).into_owned() + if frame.compiled { " (JIT)" } else { "" }
}

fn collecting(phase: GcPhase) -> String {
    match phase {
        GcPhase::Collecting => "collecting garbage".to_owned(),
        phase => format!("collecting garbage ({phase:?})").to_lowercase(),
    }
}
