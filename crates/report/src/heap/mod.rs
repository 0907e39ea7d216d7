//! What `stackbraid gc` prints.

mod history;
pub mod prometheus;
pub mod rates;
mod text;

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use stackbraid_profile::{Collection, Figure, Figures, HeapFigures, HeapReading};

pub(crate) use self::history::History;
pub use self::text::{EVENTS_HEADING, event_line, write_text};
use crate::json::{seconds, write_line};

fn hash(figures: &Figures) -> Value {
    let value = |figure: &Figure| match figure {
        Figure::Number(number) => json!(number),
        Figure::Symbol(name) => json!(name),
        Figure::Flag(flag) => json!(flag),
        Figure::Nil => Value::Null,
    };
    figures.0.iter().map(|(key, figure)| (key.clone(), value(figure))).collect::<Map<_, _>>().into()
}

/// Writes the three hashes as one line of JSON.
pub fn write_json(pid: u32, figures: &HeapFigures, out: &mut dyn Write) -> io::Result<()> {
    let heaps: Map<_, _> = figures
        .stat_heap
        .iter()
        .enumerate()
        .map(|(index, heap)| (index.to_string(), hash(heap)))
        .collect();
    let (stat, latest) = (hash(&figures.stat), hash(&figures.latest_gc_info));
    write_line(
        &json!({ "pid": pid, "stat": stat, "stat_heap": heaps, "latest_gc_info": latest, "resident_bytes": figures.resident_bytes }),
        out,
    )
}

pub(crate) fn reading_json(pid: u32, reading: &HeapReading) -> Value {
    let HeapFigures { stat, resident_bytes, .. } = &reading.figures;
    json!({ "pid": pid, "time_s": seconds(reading.time_ns), "stat": hash(stat), "resident_bytes": resident_bytes })
}

/// A collection as JSON. One that was found by polling has no pauses to tell of.
pub fn collection_json(pid: u32, collection: &Collection) -> Value {
    let is_timed = collection.pauses > 0;
    json!({
        "pid": pid,
        "count": collection.count,
        "collections": collection.collections,
        "start_s": seconds(collection.start_ns),
        "pauses": is_timed.then_some(collection.pauses),
        "pause_s": is_timed.then(|| seconds(collection.pause_ns)),
        "longest_pause_s": is_timed.then(|| seconds(collection.longest_pause_ns)),
        "major": collection.major,
        "reason": collection.reason,
        "cause": collection.cause,
    })
}

/// The line that set a collection off.
pub(crate) fn cause(collection: &Collection) -> Option<String> {
    let cause = collection.cause.as_ref()?;
    let line = cause.line.map(|line| format!(":{line}")).unwrap_or_default();
    let [file, name] = [&cause.file, &cause.name].map(|text| text.as_deref().unwrap_or("?"));
    Some(format!("{file}{line} in {name}"))
}

/// A page is this large from the version on that has heaps of several slot sizes.
fn page_bytes(figures: &HeapFigures) -> u64 {
    if figures.stat_heap.is_empty() { 16 << 10 } else { 64 << 10 }
}

/// An amount of memory.
pub fn bytes(amount: u64) -> String {
    match amount as f64 / 1024.0 {
        kib if kib < 1000.0 => format!("{kib:.0} KiB"),
        kib if kib < 1024e3 => format!("{:.1} MiB", kib / 1024.0),
        kib => format!("{:.2} GiB", kib / 1024.0 / 1024.0),
    }
}
