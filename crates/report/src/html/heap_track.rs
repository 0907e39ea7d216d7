//! What a process's track in the timeline shows: its collections, and the size of its heap.

use serde_json::{Value, json};
use stackbraid_profile::Collection;
use stackbraid_profile::aggregate::Profile;
use stackbraid_profile::text::printable;

/// Of each process, the page gets about this many collections and this many readings of the heap.
const POINTS: usize = 5000;
/// A collection's span is never empty, even if it was found by polling.
const SHORTEST_NS: u64 = 1_000_000;

/// In a long recording, neighbours of one kind stand as the one that paused longest.
/// `number` is what the page calls the process.
pub fn collections(profile: &Profile, process: u32, number: usize) -> Vec<Value> {
    let own = || profile.gc.collections.iter().filter(|one| one.process == process);
    let place = |one: &Collection| profile.timeline.place(process, one.start_ns);
    let mut starts: Vec<u64> = own().map(place).collect();
    starts.sort_unstable();
    let end = profile.selection.span.start.saturating_add(profile.duration_ns);
    let (major, minor): (Vec<&Collection>, Vec<_>) = own().partition(|one| one.major);
    let groups = [&major, &minor].map(|all| all.chunks(all.len().div_ceil(POINTS).max(1)));
    let merged = groups.into_iter().flatten().filter_map(|group| {
        let sum =
            |figure: fn(&&Collection) -> u64| group.iter().map(figure).fold(0, u64::saturating_add);
        let longest = group.iter().max_by_key(|one| one.longest_pause_ns)?;
        let from = place(longest);
        // Only the first pause has a known time. The others come before the next collection.
        let to = match longest.pauses {
            0 | 1 => from.saturating_add(longest.pause_ns),
            _ => *starts.get(starts.partition_point(|&start| start <= from)).unwrap_or(&end),
        };
        Some(json!({
            "process": number,
            "from": from,
            "to": to.max(from.saturating_add(SHORTEST_NS)),
            "collections": sum(|one| one.collections),
            "majors": sum(|one| one.major.into()),
            "pause": longest.pause_ns,
            "longest": longest.longest_pause_ns,
            "reason": longest.reason.as_deref().map(printable),
            "cause": longest.cause_text().as_deref().map(printable),
        }))
    });
    merged.collect()
}

pub fn sizes(profile: &Profile, process: u32) -> Vec<Value> {
    let sizes: Vec<_> = profile.gc.sizes.iter().filter(|size| size.process == process).collect();
    let kept = sizes.iter().step_by(sizes.len().div_ceil(POINTS).max(1)).map(|size| {
        let time = profile.timeline.place(process, size.time_ns);
        json!({ "time": time, "heap": size.heap, "resident": size.resident })
    });
    kept.collect()
}
