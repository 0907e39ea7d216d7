//! What the text and the page both say of a heap.

use serde::Serialize;
use stackbraid_profile::holders::{HeapProfile, Holder};
use stackbraid_profile::text::{bytes, duration};

/// A part that is no live object is explained if it has this share of the memory, and this size.
const NOTABLE_SHARE: f64 = 0.25;
const NOTABLE_BYTES: u64 = 16 << 20;

/// A part of the resident memory.
#[derive(Serialize)]
pub struct Part {
    pub name: &'static str,
    /// `None` if it is unknown.
    pub bytes: Option<u64>,
    pub detail: String,
    /// What it means if this part is large, and what usually helps.
    #[serde(skip)]
    advice: Option<&'static str>,
}

/// `1,234,567`
pub fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

pub fn path(steps: &[String]) -> String {
    steps.join(" → ")
}

/// `Hash`, or `1,000 × String`.
pub fn what(holder: &Holder) -> String {
    match holder.members {
        Some(members) => format!("{} × {}", thousands(members), holder.class),
        None => holder.class.clone(),
    }
}

pub fn heading(heap: &HeapProfile) -> String {
    let HeapProfile { pid, runtime, .. } = heap;
    let resident = bytes(heap.resident_bytes);
    match heap.pause_s {
        Some(pause) => format!(
            "Process {pid} ({runtime}) has {resident} resident. It was stopped for {}.",
            duration((pause * 1e9) as u64)
        ),
        None => format!(
            "Process {pid} ({runtime}) has {resident} in its core file, pages of zeros aside."
        ),
    }
}

pub fn parts(heap: &HeapProfile) -> [Part; 7] {
    let resident = heap.resident;
    let part = |name, bytes, detail: String, advice| Part { name, bytes, detail, advice };
    let of_malloc = |known: String| match heap.malloc {
        Some(_) => known,
        None => format!("stackbraid can't read this allocator ({})", heap.allocator),
    };
    let arenas = heap.malloc.map_or(0, |malloc| malloc.arenas);
    [
        part(
            "reachable objects",
            Some(resident.objects),
            format!("{} objects", thousands(heap.objects)),
            None,
        ),
        part(
            "garbage",
            Some(resident.garbage),
            format!("{} objects", thousands(heap.garbage.objects)),
            Some(
                "garbage, which the next full collection will free. Nothing leaks there. If it \
                 lingers, look for GC.disable, or lower RUBY_GC_OLDMALLOC_LIMIT_MAX.",
            ),
        ),
        part(
            "free slots",
            Some(resident.free_slots),
            format!("{} slots", thousands(heap.free_slots.objects)),
            Some(
                "free slots. The heap once held many more objects, and Ruby gives back only pages \
                 that are empty. It usually helps to avoid that peak, as by loading records in \
                 batches, or to call GC.compact after it.",
            ),
        ),
        part(
            "malloc, in use",
            resident.malloc_in_use,
            of_malloc("beyond what the objects say they own".into()),
            Some(
                "memory from malloc that no Ruby object admits to. A C extension or a library \
                 holds it: look for many of its objects among the classes, or find the code with \
                 `stackbraid record --memory`.",
            ),
        ),
        part(
            "malloc, free but resident",
            resident.malloc_free,
            of_malloc(format!(
                "in {arenas} arena{} of glibc's",
                if arenas == 1 { "" } else { "s" }
            )),
            Some(
                "memory that was freed, and that malloc has not given back. This is fragmentation, \
                 not a leak. It usually helps to set MALLOC_ARENA_MAX=2, to use jemalloc, or to \
                 call malloc_trim(0) now and then.",
            ),
        ),
        part("code and mapped files", Some(resident.files), String::new(), None),
        match heap.malloc {
            Some(_) => part(
                "other",
                Some(resident.other),
                "stacks, JIT code, and what was mapped without malloc".into(),
                Some(
                    "memory that neither Ruby's heap nor malloc has mapped. `pmap -x` lists the mappings.",
                ),
            ),
            None => part(
                "other",
                Some(resident.other),
                "the rest of the allocator's memory, stacks and JIT code".into(),
                Some(
                    "no Ruby object. It is unknown whether the allocator has given that out to C \
                     code or keeps it free; the allocator's own statistics can tell.",
                ),
            ),
        },
    ]
}

/// What the reader should know of the figures, and what to do about a large part that is no live object.
pub fn remarks(heap: &HeapProfile) -> Vec<String> {
    let (parts, mut remarks) = (parts(heap), Vec::new());
    let least = NOTABLE_BYTES.max((heap.resident_bytes as f64 * NOTABLE_SHARE) as u64);
    for part in &parts {
        if let (Some(size), Some(advice)) = (part.bytes, part.advice)
            && size >= least
        {
            remarks.push(format!("{} is {advice}", bytes(size)));
        }
    }
    let reserved = heap.bytes.saturating_sub(heap.resident.objects);
    if reserved >= NOTABLE_BYTES {
        remarks.push(format!(
            "The sizes of objects also include {} that is reserved and not resident, such as \
             threads' stacks.",
            bytes(reserved)
        ));
    }
    let excess =
        parts.iter().filter_map(|part| part.bytes).sum::<u64>().saturating_sub(heap.resident_bytes);
    if excess > heap.resident_bytes / 20 {
        remarks.push(format!(
            "The parts come to {} more than is resident. That much is swapped out, or was \
             allocated and never touched.",
            bytes(excess)
        ));
    }
    remarks
}

pub fn references(heap: &HeapProfile) -> String {
    let followed = format!("{} references were followed", thousands(heap.references));
    match heap.unfollowed_references {
        0 => format!("All {followed}."),
        lost => format!("{followed}, and {} could not be.", thousands(lost)),
    }
}
