//! The figures in Prometheus's text format.

use std::io::{self, Write};

use stackbraid_profile::HeapFigures;

/// Each metric's name after `ruby_gc_`, the key that it comes from, and its help. A name that ends
/// in `_total` is a counter, and one with `_seconds` comes from milliseconds.
const STAT: &[(&str, &str, &str)] = &[
    ("collections_total", "count", "Collections so far."),
    ("minor_collections_total", "minor_gc_count", "Collections of young objects."),
    ("major_collections_total", "major_gc_count", "Collections of all objects."),
    ("compactions_total", "compact_count", "Collections that moved objects together."),
    ("time_seconds_total", "time", "CPU time spent collecting."),
    ("marking_time_seconds_total", "marking_time", "CPU time spent finding live objects."),
    ("sweeping_time_seconds_total", "sweeping_time", "CPU time spent freeing dead objects."),
    ("allocated_objects_total", "total_allocated_objects", "Objects made."),
    ("freed_objects_total", "total_freed_objects", "Objects freed."),
    ("heap_allocated_pages", "heap_allocated_pages", "Pages in use."),
    ("heap_available_slots", "heap_available_slots", "Slots in those pages."),
    ("heap_live_slots", "heap_live_slots", "Slots that hold an object."),
    ("heap_free_slots", "heap_free_slots", "Slots that hold none."),
    ("heap_final_slots", "heap_final_slots", "Slots waiting for a finalizer."),
    ("old_objects", "old_objects", "Objects that only a major collection looks at."),
    (
        "malloc_increase_bytes",
        "malloc_increase_bytes",
        "Memory taken outside slots since the last collection.",
    ),
    (
        "oldmalloc_increase_bytes",
        "oldmalloc_increase_bytes",
        "The same since the last major collection.",
    ),
];
const STAT_HEAP: &[(&str, &str, &str)] = &[
    ("size_pool_pages", "heap_eden_pages", "Pages in use for one slot size."),
    ("size_pool_slots", "heap_eden_slots", "Slots of one size."),
];

fn write_metric(
    name: &str,
    help: &str,
    values: Vec<(String, u64)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if !values.is_empty() {
        writeln!(
            out,
            "# HELP {name} {help}\n# TYPE {name} {}",
            if name.ends_with("_total") { "counter" } else { "gauge" }
        )?;
    }
    values.into_iter().try_for_each(|(labels, value)| match name.contains("_seconds") {
        true => writeln!(out, "{name}{{{labels}}} {}", value as f64 / 1e3),
        false => writeln!(out, "{name}{{{labels}}} {value}"),
    })
}

/// Writes the metrics of these processes, each with its pid as a label.
pub fn write(processes: &[(u32, HeapFigures)], out: &mut dyn Write) -> io::Result<()> {
    let each = |value: &dyn Fn(&HeapFigures) -> Option<u64>| {
        processes
            .iter()
            .filter_map(|(pid, figures)| Some((format!("pid=\"{pid}\""), value(figures)?)))
            .collect()
    };
    for (name, key, help) in STAT {
        write_metric(
            &format!("ruby_gc_{name}"),
            help,
            each(&|figures| figures.stat.number(key)),
            out,
        )?;
    }
    for (name, key, help) in STAT_HEAP {
        let heaps = processes
            .iter()
            .flat_map(|(pid, figures)| figures.stat_heap.iter().map(move |heap| (pid, heap)));
        let values = heaps.filter_map(|(pid, heap)| {
            Some((
                format!("pid=\"{pid}\",slot_size=\"{}\"", heap.number("slot_size")?),
                heap.number(key)?,
            ))
        });
        write_metric(&format!("ruby_gc_{name}"), help, values.collect(), out)?;
    }
    write_metric(
        "ruby_process_resident_memory_bytes",
        "The whole process's resident memory.",
        each(&|figures| figures.resident_bytes),
        out,
    )
}
