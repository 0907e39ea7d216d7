//! What the methods of `System.GC` would return.

use stackbraid_arch::Interpreter;
use stackbraid_profile::{Figure, Figures, HeapFigures};
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Memory, WORD};

use super::accessors::{Accessors, GET_TOTAL_BYTES_IN_USE, TICK_NS, call};
use super::records::{COMPACTED, CONCURRENT, GENERATION, GENERATION_INFO, INDEX, Kind, Record};

/// The words of `GCMemoryInfoData` that describe the whole heap, and those of one collection.
const HEAP: [(&str, u64); 3] =
    [("heap_size_bytes", 0x20), ("fragmented_bytes", 0x28), ("total_committed_bytes", 0x30)];
const COLLECTION: [(&str, u64); 4] = [
    ("index", INDEX),
    ("promoted_bytes", 0x38),
    ("pinned_objects_count", 0x40),
    ("finalization_pending_count", 0x48),
];
/// The words of each `GCGenerationInfo`. The heaps of large and of pinned objects have one too.
const SIZES: [&str; 4] = [
    "size_before_bytes",
    "fragmentation_before_bytes",
    "size_after_bytes",
    "fragmentation_after_bytes",
];
const GENERATIONS: u64 = 5;

fn numbers<'a>(pairs: impl IntoIterator<Item = (&'a str, u64)>) -> Figures {
    Figures(pairs.into_iter().map(|(key, value)| (key.to_owned(), Figure::Number(value))).collect())
}

pub fn read(accessors: &Accessors, memory: &dyn Memory) -> Result<HeapFigures, Unsupported> {
    let interpreter = &mut Interpreter::new(memory, Address::NULL);
    let mut stat =
        vec![("count", accessors.count(interpreter).ok_or(Unsupported::CollectorState)?)];
    for (key, generation) in ["gen0_count", "gen1_count", "gen2_count"].into_iter().zip(0..) {
        let count = call(interpreter, accessors.collection_count, &[generation, 0])?;
        stat.push((key, (count as u32).into()));
    }
    stat.push((
        "total_pause_ns",
        call(interpreter, accessors.total_pause, &[])?.saturating_mul(TICK_NS),
    ));
    stat.push(("total_allocated_bytes", call(interpreter, accessors.allocated_bytes, &[])?));
    // This takes the collector's lock, and has no answer while the heap is being rearranged.
    if accessors.is_in_progress(interpreter) == Some(false)
        && let Some(bytes) = accessors.call_method(interpreter, GET_TOTAL_BYTES_IN_USE, 0)
    {
        stat.push(("total_memory_bytes", bytes));
    }
    let last = Record::read(accessors, interpreter, Kind::Any)?;
    let word = |(key, offset)| (key, last.word(offset));
    stat.extend(HEAP.map(word));

    let pause_ns = last.pauses_ns().into_iter().fold(0, u64::saturating_add);
    let more = [("generation", last.byte(GENERATION).into()), ("pause_ns", pause_ns)];
    let mut latest_gc_info = numbers(COLLECTION.map(word).into_iter().chain(more));
    for (key, offset) in [("compacted", COMPACTED), ("concurrent", CONCURRENT)] {
        latest_gc_info.0.push((key.to_owned(), Figure::Flag(last.byte(offset) != 0)));
    }
    let sizes = |generation: u64| {
        let start = GENERATION_INFO + generation * SIZES.len() as u64 * WORD;
        numbers(SIZES.into_iter().zip((start..).step_by(WORD as usize)).map(word))
    };
    let stat_heap = (0..GENERATIONS).map(sizes).collect();
    Ok(HeapFigures { stat: numbers(stat), stat_heap, latest_gc_info, resident_bytes: None })
}
