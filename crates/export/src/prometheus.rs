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
/// The same after `dotnet_gc_`, where seconds come from nanoseconds.
const DOTNET: &[(&str, &str, &str)] = &[
    ("gen0_collections_total", "gen0_count", "Collections of generation 0 or older."),
    ("gen1_collections_total", "gen1_count", "Collections of generation 1 or older."),
    ("gen2_collections_total", "gen2_count", "Collections of generation 2."),
    ("pause_seconds_total", "total_pause_ns", "Time for which the collector paused the program."),
    ("allocated_bytes_total", "total_allocated_bytes", "Bytes allocated."),
    ("heap_size_bytes", "heap_size_bytes", "The heap after the last collection."),
    ("fragmented_bytes", "fragmented_bytes", "The free space within it."),
    ("committed_bytes", "total_committed_bytes", "Memory committed at the last collection."),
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
        true if name.starts_with("dotnet_") => {
            writeln!(out, "{name}{{{labels}}} {}", value as f64 / 1e9)
        }
        true => writeln!(out, "{name}{{{labels}}} {}", value as f64 / 1e3),
        false => writeln!(out, "{name}{{{labels}}} {value}"),
    })
}

/// Writes the metrics of these processes, each with its pid as a label.
pub fn write(processes: &[(u32, HeapFigures)], out: &mut dyn Write) -> io::Result<()> {
    for (runtime, metrics) in [("ruby", STAT), ("dotnet", DOTNET)] {
        let own =
            processes.iter().filter(|(_, figures)| figures.is_dotnet() == (runtime == "dotnet"));
        let each = |value: &dyn Fn(&HeapFigures) -> Option<u64>| {
            let labelled =
                |(pid, figures): &(u32, _)| Some((format!("pid=\"{pid}\""), value(figures)?));
            own.clone().filter_map(labelled).collect()
        };
        for (name, key, help) in metrics {
            let values = each(&|figures| figures.stat.number(key));
            write_metric(&format!("{runtime}_gc_{name}"), help, values, out)?;
        }
        write_metric(
            &format!("{runtime}_process_resident_memory_bytes"),
            "The whole process's resident memory.",
            each(&|figures| figures.resident_bytes),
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
    Ok(())
}
