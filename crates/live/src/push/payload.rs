//! A segment as pprof, within what Pyroscope takes by default.

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackbraid_export::pprof;
use stackbraid_profile::aggregate::{Profile, Row, Selection};

use crate::segment::{IN_MEMORY, Segment};

/// Pyroscope refuses more than 16,000 stacks or 4 MiB, and limits bursts to 2 MiB, all unpacked.
const MAX_STACKS: usize = 8000;
const MAX_FRAMES: usize = 400_000;
/// Profiles of one series that have the same time are taken for copies.
const PART_OFFSET_NS: u64 = 1_000_000;

pub struct Payload {
    pub unix_ns: Range<u64>,
    pub rate_hz: u32,
    pub pprof: Vec<u8>,
}

/// Pyroscope makes a series of each distinct label, so `puma srv tp 003` becomes `puma srv tp`.
fn without_numbers(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || "-_#:".contains(c));
    let kept: Vec<_> = words
        .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit()))
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    if name.contains(|c: char| c.is_ascii_digit()) { kept.join(" ") } else { name.to_owned() }
}

/// Leaves out the labels that would each start a series, and adds up the rows that are then equal.
fn with_few_labels(mut profile: Profile) -> Profile {
    // Servers rewrite their titles all the time.
    profile.processes.iter_mut().for_each(|process| process.title.clear());
    let (mut firsts, mut first_alike) = (FxHashMap::default(), Vec::new());
    for (index, thread) in profile.threads.iter_mut().enumerate() {
        (thread.tid, thread.name) = (None, without_numbers(&thread.name));
        let key = (thread.process, thread.name.clone(), thread.ractor);
        first_alike.push(*firsts.entry(key).or_insert(index));
    }
    let alike = |row: &Row| Row { thread: first_alike[row.thread], descriptor: None, ..*row };
    profile.with_rows(profile.rows.iter().map(alike))
}

/// The rows of each request. An empty profile is sent too.
fn parts(profile: &Profile) -> Vec<&[Row]> {
    let (mut parts, mut first, mut frames) = (Vec::new(), 0, 0);
    for (index, row) in profile.rows.iter().enumerate() {
        if index - first >= MAX_STACKS || frames >= MAX_FRAMES {
            parts.push(&profile.rows[first..index]);
            (first, frames) = (index, 0);
        }
        frames += profile.leaf_first(row.stack).count();
    }
    parts.push(&profile.rows[first..]);
    parts
}

pub fn encode(segment: &Segment) -> Vec<Payload> {
    let selection = Selection { detail: pprof::DETAIL, ..Selection::default() };
    let whole = with_few_labels(segment.profile(selection));
    let unix_ns = whole.start.unix_ns..whole.start.unix_ns + whole.duration_ns;
    let encode_part = |(rows, index): (&[Row], u64)| {
        let (mut part, mut pprof) = (whole.with_rows(rows.iter().copied()), Vec::new());
        part.start.unix_ns += index * PART_OFFSET_NS;
        part.duration_ns = part.duration_ns.saturating_sub(index * PART_OFFSET_NS);
        pprof::write(&part, part.default_weight(), &mut pprof).expect(IN_MEMORY);
        Payload { unix_ns: unix_ns.clone(), rate_hz: whole.start.rate_hz, pprof }
    };
    parts(&whole).into_iter().zip(0..).map(encode_part).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::rc::Rc;

    use stackbraid_profile::*;

    use super::*;
    use crate::segment::Segmenter;

    #[test]
    fn numbered_threads_share_a_name() {
        for (name, shared) in [
            ("puma srv tp 003", "puma srv tp"),
            ("worker-12", "worker"),
            ("worker12", "worker"),
            ("thread 0x7f3a12bc", "thread"),
            ("io_worker", "io_worker"),
        ] {
            assert_eq!(without_numbers(name), shared);
        }
    }

    #[test]
    fn a_pools_threads_are_added_up_and_a_wait_from_before_the_segment_counts_in_full() {
        let mut segmenter = Segmenter::default();
        segmenter.cut(5000);
        segmenter.event(Event::Process(Process { title: "puma".into(), ..Process::default() }));
        let activity =
            Activity { state: State::Blocked, holds_gvl: None, gc: None, quality: Quality::Exact };
        for (key, name) in (0..).zip(["pool 1", "pool 2", "timer"]) {
            segmenter.event(Event::Thread(Thread {
                key,
                tid: Some(key),
                name: name.into(),
                ..Thread::default()
            }));
            let weights = Weights { wall_ns: 7000, ..Weights::default() };
            segmenter.sample(
                &Sample { thread: key, start_ns: 0, activity, weights, labels: Default::default() },
                &[],
            );
        }
        let profile = with_few_labels(segmenter.cut(9000).profile(Selection::default()));
        let sum = |row: &Row| (&*profile.threads[row.thread].name, row.weights.wall_ns);
        assert_eq!(
            profile.rows.iter().map(sum).collect::<Vec<_>>(),
            [("pool", 14_000), ("timer", 7000)]
        );
        assert_eq!((&*profile.processes[0].title, profile.duration_ns), ("", 4000));
    }

    #[test]
    fn a_heavy_segment_is_sent_in_parts_that_pyroscope_would_take() {
        let mut segmenter = Segmenter::default();
        segmenter.event(Event::Process(Process::default()));
        segmenter.event(Event::Thread(Thread::default()));
        let activity =
            Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
        let weights = Weights { samples: 1, cpu_ns: 1, wall_ns: 1, ..Weights::default() };
        let named = |name: String| Rc::new(Frame::new(Kind::Ruby, name));
        let mut stack: Vec<_> =
            (0..150).map(|depth| named(format!("Framework#layer{depth}"))).collect();
        for leaf in 0..20_000 {
            stack[149] = named(format!("Leaf#number{leaf}"));
            segmenter.sample(
                &Sample { thread: 0, start_ns: 0, activity, weights, labels: Default::default() },
                &stack,
            );
        }
        let leaves_in = |payload: &Payload| {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&payload.pprof[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked.len() < 2 << 20, "{}", unpacked.len());
            unpacked.windows(11).filter(|text| text == b"Leaf#number").count()
        };
        let leaves: Vec<_> = encode(&segmenter.cut(10_000_000_000)).iter().map(leaves_in).collect();
        assert!(leaves.iter().all(|&count| count <= 16_000), "{leaves:?}");
        assert_eq!(leaves.iter().sum::<usize>(), 20_000);
    }
}
