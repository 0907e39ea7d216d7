//! The figures of .NET's collector in plain words.

use std::io::{self, Write};

use stackbraid_profile::text::{bytes, duration};
use stackbraid_profile::{Figure, HeapFigures};

/// Each figure's name, its key, and where a program would get it.
const ROWS: [(&str, &str, &str); 9] = [
    ("Collections of generation 0", "gen0_count", "GC.CollectionCount(0)"),
    ("  that took in generation 1", "gen1_count", "GC.CollectionCount(1)"),
    ("  that took in generation 2", "gen2_count", "GC.CollectionCount(2)"),
    ("Time paused", "total_pause_ns", "GC.GetTotalPauseDuration()"),
    ("Allocated so far", "total_allocated_bytes", "GC.GetTotalAllocatedBytes()"),
    ("In use now, with garbage", "total_memory_bytes", "GC.GetTotalMemory(false)"),
    ("Heap after the last collection", "heap_size_bytes", "GCMemoryInfo.HeapSizeBytes"),
    ("  of which free", "fragmented_bytes", "GCMemoryInfo.FragmentedBytes"),
    ("Committed", "total_committed_bytes", "GCMemoryInfo.TotalCommittedBytes"),
];
const GENERATIONS: [&str; 5] =
    ["Generation 0", "Generation 1", "Generation 2", "Large objects", "Pinned objects"];

pub fn write(figures: &HeapFigures, out: &mut dyn Write) -> io::Result<()> {
    for (name, key, source) in ROWS {
        let value = match figures.stat.number(key) {
            Some(amount) if key.ends_with("_bytes") => bytes(amount),
            Some(time) if key.ends_with("_ns") => duration(time),
            Some(count) => count.to_string(),
            None => "-".to_owned(),
        };
        writeln!(out, "{name:<30}{value:>12}   {source}")?;
    }
    let last = &figures.latest_gc_info;
    let number = |key| last.number(key).unwrap_or(0);
    if number("index") == 0 {
        return writeln!(out, "\nNo collection has finished yet.");
    }
    let (generation, pause) = (number("generation"), duration(number("pause_ns")));
    let is_concurrent = last.get("concurrent") == Some(&Figure::Flag(true));
    let manner = if is_concurrent { ", in the background," } else { "" };
    writeln!(
        out,
        "\nThe last collection was of generation {generation}{manner} and paused for {pause}."
    )?;
    writeln!(out, "{:<16}{:>12}{:>12}{:>12}", "", "Before", "After", "Free after")?;
    for (name, sizes) in GENERATIONS.iter().zip(&figures.stat_heap) {
        let [before, after, free] =
            ["size_before_bytes", "size_after_bytes", "fragmentation_after_bytes"]
                .map(|key| bytes(sizes.number(key).unwrap_or(0)));
        writeln!(out, "{name:<16}{before:>12}{after:>12}{free:>12}")?;
    }
    Ok(())
}
