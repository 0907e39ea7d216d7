//! The collector's figures in plain words.

use std::io::{self, Write};

use stackbraid_profile::text::{bytes, percent, printable};
use stackbraid_profile::{Figure, Figures, HeapFigures, SMALLEST_SLOT};

/// One slot size: its slots and pages, and how many of the slots are in use if that is known.
struct Pool {
    slot_size: u64,
    slots: u64,
    pages: u64,
    live: Option<u64>,
}

fn pools(figures: &HeapFigures) -> Vec<Pool> {
    let pool = |heap: &Figures, slot_size, slots| {
        let not_freed = || {
            heap.number("total_allocated_objects")?.checked_sub(heap.number("total_freed_objects")?)
        };
        let live = heap.number("heap_live_slots").or_else(not_freed);
        Some(Pool {
            slot_size,
            slots: heap.number(slots)?,
            pages: heap.number("heap_eden_pages")?,
            live,
        })
    };
    match figures.stat_heap.is_empty() {
        true => Vec::from_iter(pool(&figures.stat, SMALLEST_SLOT, "heap_available_slots")),
        false => figures
            .stat_heap
            .iter()
            .filter_map(|heap| pool(heap, heap.number("slot_size")?, "heap_eden_slots"))
            .collect(),
    }
}

fn why(info: &Figures) -> String {
    let word = |key| match info.get(key) {
        Some(Figure::Symbol(word)) => Some(printable(word).into_owned()),
        _ => None,
    };
    let explained = |word: String| {
        let meaning = match &*word {
            "newobj" => "no slot was free",
            "malloc" => "objects had taken too much memory outside their slots",
            "method" => "the program called GC.start",
            "capi" => "a C extension asked for it",
            "stress" => "GC.stress is on",
            "nofree" => "a minor one would free too little",
            "oldgen" => "the old objects had grown in number",
            "shady" => "the objects without write barriers had grown in number",
            "oldmalloc" => "old objects had taken too much memory outside their slots",
            "force" => "that was asked for",
            _ => return word,
        };
        format!("{meaning} ({word})")
    };
    match (word("gc_by").map(explained), word("major_by").map(explained)) {
        (None, _) => "No collection has run yet.".to_owned(),
        (Some(reason), None) => format!("The last collection was minor. It ran because {reason}."),
        (Some(reason), Some(major)) => {
            format!("The last collection ran because {reason}.\nIt was major because {major}.")
        }
    }
}

/// Writes the figures for a newcomer, with the runtime's own name beside each.
pub fn write_figures(figures: &HeapFigures, out: &mut dyn Write) -> io::Result<()> {
    if figures.is_dotnet() {
        super::dotnet::write(figures, out)?;
    } else {
        write_ruby(figures, out)?;
    }
    figures.resident_bytes.map_or(Ok(()), |resident| {
        writeln!(out, "\nThe whole process has {} in memory.", bytes(resident))
    })
}

fn write_ruby(figures: &HeapFigures, out: &mut dyn Write) -> io::Result<()> {
    let (stat, pools, page) = (&figures.stat, pools(figures), figures.page_bytes());
    let size = |amount: Option<u64>| amount.map(bytes).unwrap_or_default();
    let mut row = |name: &str, value: Option<u64>, detail: String, key: &str| {
        let value = value.map_or("-".to_owned(), |value| {
            if key == "time" { format!("{value} ms") } else { value.to_string() }
        });
        writeln!(out, "{name:<30}{value:>12} {detail:>11}   {key}")
    };
    let in_slots = |count: &dyn Fn(&Pool) -> Option<u64>| {
        pools.iter().map(|pool| count(pool)?.checked_mul(pool.slot_size)).sum::<Option<u64>>()
    };
    let pages = stat.number("heap_allocated_pages");
    // From 3.4 there is no table of pages, only a budget of slots that may still be added.
    let (room, room_key) = match stat.number("heap_sorted_length") {
        None => {
            let to_come =
                stat.number("heap_allocatable_slots").map(|slots| slots / (page / SMALLEST_SLOT));
            (
                pages.zip(to_come).map(|(pages, to_come)| pages.saturating_add(to_come)),
                "heap_allocated_pages + heap_allocatable_slots, in pages",
            )
        }
        length => (length, "heap_sorted_length"),
    };
    row("Collections so far", stat.number("count"), String::new(), "count")?;
    row("Time spent collecting", stat.number("time"), String::new(), "time")?;
    row(
        "Pages in use",
        pages,
        size(pages.and_then(|pages| pages.checked_mul(page))),
        "heap_allocated_pages",
    )?;
    row(
        "Pages that there is room for",
        room,
        size(room.and_then(|pages| pages.checked_mul(page))),
        room_key,
    )?;
    row(
        "Live slots",
        stat.number("heap_live_slots"),
        size(in_slots(&|pool| pool.live)),
        "heap_live_slots",
    )?;
    row(
        "Free slots",
        stat.number("heap_free_slots"),
        size(in_slots(&|pool| pool.slots.checked_sub(pool.live?))),
        "heap_free_slots",
    )?;
    row(
        "Slots waiting for a finalizer",
        stat.number("heap_final_slots"),
        String::new(),
        "heap_final_slots",
    )?;
    row(
        "\nMinor collections             ",
        stat.number("minor_gc_count"),
        String::new(),
        "minor_gc_count",
    )?;
    row("Major collections", stat.number("major_gc_count"), String::new(), "major_gc_count")?;
    writeln!(
        out,
        "{}\n\nSlot size     Pages       Slots        Live  Occupancy",
        why(&figures.latest_gc_info)
    )?;
    for Pool { slot_size, slots, pages, live } in pools {
        let (live, occupancy) =
            live.map_or(("-".into(), "-".into()), |live| (live.to_string(), percent(live, slots)));
        writeln!(out, "{slot_size:>7} B {pages:>9} {slots:>11} {live:>11} {occupancy:>10}")?;
    }
    Ok(())
}
