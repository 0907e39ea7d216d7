//! A segment as pprof: one profile for each type, in parts that Pyroscope takes by default.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use stackbraid_export::pprof::{self, Measures};
use stackbraid_profile::aggregate::{Profile, Row, Selection, Weight};

use super::labels::MAX_VALUE_BYTES;
use crate::segment::{IN_MEMORY, Segment};

/// Half of what Pyroscope's limit on bursts ever lets through, unpacked, and of its limit on stacks.
const MAX_BYTES: usize = 1 << 20;
const MAX_STACKS: usize = 8000;
/// Profiles of one series that have the same time are taken for copies.
const PART_OFFSET_NS: u64 = 1_000_000;

/// Pyroscope's name for each type of profile, and its weights. With the period's type, these make
/// names such as `process_cpu:cpu:nanoseconds:cpu:nanoseconds`, which Grafana looks for.
const TYPES: [(&str, &[Weight]); 3] = [
    (CPU, &[Weight::Samples, Weight::Cpu]),
    ("wall", &[Weight::Wall]),
    (MEMORY, &[Weight::Allocations, Weight::Memory]),
];
const CPU: &str = "process_cpu";
const MEMORY: &str = "memory";

pub struct Payload {
    /// The type of profile.
    pub name: &'static str,
    pub pprof: Vec<u8>,
    pub unpacked_bytes: usize,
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

/// One value that is too long has the whole profile refused. A character may be written as six.
fn cut_to_label(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_VALUE_BYTES / 8));
}

/// Leaves out the labels that would each start a series, and adds up the rows that are then equal.
fn with_few_labels(mut profile: Profile) -> Profile {
    // Servers rewrite their titles all the time.
    profile.processes.iter_mut().for_each(|process| process.title.clear());
    profile.endpoints.iter_mut().for_each(cut_to_label);
    let (mut firsts, mut first_alike) = (FxHashMap::default(), Vec::new());
    for (index, thread) in profile.threads.iter_mut().enumerate() {
        (thread.tid, thread.name) = (None, without_numbers(&thread.name));
        cut_to_label(&mut thread.name);
        let key = (thread.process, thread.name.clone(), thread.ractor);
        first_alike.push(*firsts.entry(key).or_insert(index));
    }
    let alike = |row: &Row| Row { thread: first_alike[row.thread], descriptor: None, ..*row };
    profile.with_rows(profile.rows.iter().map(alike))
}

/// Adds these rows to `parts`, in as many as their encoded size calls for.
fn add_parts(
    whole: &Profile,
    rows: &[Row],
    name: &'static str,
    measures: &Measures<'_>,
    parts: &mut Vec<Payload>,
) {
    let mut needed = rows.len().div_ceil(MAX_STACKS);
    if needed <= 1 {
        let (mut part, mut unpacked) = (whole.with_rows(rows.iter().copied()), Vec::new());
        let offset_ns =
            parts.iter().filter(|part| part.name == name).count() as u64 * PART_OFFSET_NS;
        part.start.unix_ns += offset_ns;
        part.duration_ns = part.duration_ns.saturating_sub(offset_ns);
        pprof::write_unpacked(&part, measures, &mut unpacked).expect(IN_MEMORY);
        needed = unpacked.len().div_ceil(MAX_BYTES).min(rows.len());
        if needed <= 1 {
            let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
            let pprof =
                packer.write_all(&unpacked).and_then(|()| packer.finish()).expect(IN_MEMORY);
            return parts.push(Payload { name, pprof, unpacked_bytes: unpacked.len() });
        }
    }
    for rows in rows.chunks(rows.len().div_ceil(needed)) {
        add_parts(whole, rows, name, measures, parts);
    }
}

/// The profile of CPU time is there even if it is empty, so that a wrong setting shows at once.
pub fn encode(segment: &Segment) -> Vec<Payload> {
    let selection = Selection { detail: pprof::DETAIL, ..Selection::default() };
    let (whole, mut parts) = (with_few_labels(segment.profile(selection)), Vec::new());
    let measured = whole.measures();
    for (name, weights) in TYPES {
        let is_measured = |weight: &Weight| *weight == Weight::Samples || measured.contains(weight);
        let weights: Vec<_> = weights.iter().copied().filter(is_measured).collect();
        let weighs = |row: &Row| weights.iter().any(|weight| weight.of(&row.weights) > 0);
        let rows: Vec<_> = whole.rows.iter().copied().filter(weighs).collect();
        let Some(&default) = weights.last() else { continue };
        let mut measures = Measures::timed(&whole, &weights, default);
        if name == MEMORY {
            (measures.period_type, measures.period) = (("space", "bytes"), 1);
        }
        if !rows.is_empty() || name == CPU {
            add_parts(&whole, &rows, name, &measures, &mut parts);
        }
    }
    parts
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
    fn many_stacks_or_long_names_are_sent_in_parts_that_pyroscope_would_take() {
        for (stacks, padding) in [(20_000, 0), (1500, 3000)] {
            let mut segmenter = Segmenter::default();
            segmenter.event(Event::Process(Process::default()));
            segmenter.event(Event::Thread(Thread::default()));
            let activity = Activity {
                state: State::Running,
                holds_gvl: None,
                gc: None,
                quality: Quality::Exact,
            };
            let weights = Weights { samples: 1, cpu_ns: 1, wall_ns: 1, ..Weights::default() };
            let named = |name: String| Rc::new(Frame::new(Kind::Ruby, name));
            let mut stack: Vec<_> =
                (0..150).map(|depth| named(format!("Framework#layer{depth}"))).collect();
            for leaf in 0..stacks {
                stack[149] = named(format!("Leaf#number{leaf:0padding$}"));
                let labels = Default::default();
                segmenter
                    .sample(&Sample { thread: 0, start_ns: 0, activity, weights, labels }, &stack);
            }
            let leaves_in = |payload: &Payload| {
                let mut unpacked = Vec::new();
                flate2::read::GzDecoder::new(&payload.pprof[..])
                    .read_to_end(&mut unpacked)
                    .unwrap();
                assert!(unpacked.len() < 2 << 20, "{}", unpacked.len());
                unpacked.windows(11).filter(|text| text == b"Leaf#number").count()
            };
            let payloads = encode(&segmenter.cut(10_000_000_000));
            for name in ["process_cpu", "wall"] {
                let of_type = payloads.iter().filter(|payload| payload.name == name);
                let leaves: Vec<_> = of_type.map(leaves_in).collect();
                assert!(leaves.iter().all(|&count| count <= 16_000), "{leaves:?}");
                assert_eq!(leaves.iter().sum::<usize>(), stacks);
            }
        }
    }
}
