//! The garbage collector's figures, and its collections.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use stackbraid_profile::text::seconds;
use stackbraid_profile::{Collection, Figure, Figures, HeapFigures, HeapReading};

use super::line::write_line;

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
pub fn write_heap_figures(pid: u32, figures: &HeapFigures, out: &mut dyn Write) -> io::Result<()> {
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

pub fn reading(pid: u32, reading: &HeapReading) -> Value {
    let HeapFigures { stat, resident_bytes, .. } = &reading.figures;
    json!({ "pid": pid, "time_s": seconds(reading.time_ns), "stat": hash(stat), "resident_bytes": resident_bytes })
}

/// A collection as JSON. What is not known of its pauses is null.
pub fn collection(pid: u32, collection: &Collection) -> Value {
    let known = |figure: u64| (figure > 0).then_some(figure);
    json!({
        "pid": pid,
        "count": collection.count,
        "collections": collection.collections,
        "start_s": seconds(collection.start_ns),
        "pauses": known(collection.pauses),
        "pause_s": known(collection.pause_ns).map(seconds),
        "longest_pause_s": known(collection.longest_pause_ns).map(seconds),
        "major": collection.major,
        "generation": collection.generation,
        "reason": collection.reason,
        "cause": collection.cause,
    })
}
