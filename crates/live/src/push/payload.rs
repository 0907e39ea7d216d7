//! A segment as pprof, within what Pyroscope takes by default.

use std::hash::{Hash, Hasher};
use std::io::Cursor;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHasher};
use stackbraid_profile::{Event, Frame, Sample, Sink};
use stackbraid_report::{Format, Loader, Selection};

use crate::segment::{IN_MEMORY, Segment, Splice};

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

/// Shares a segment's distinct stacks out among as many recordings as it takes.
struct Parts<'a> {
    segment: &'a Segment,
    parts: Vec<Splice<Vec<u8>>>,
    part_of_stack: FxHashMap<u64, usize>,
    /// What the last part holds.
    stacks: usize,
    frames: usize,
}

impl Parts<'_> {
    fn add_part(&mut self) {
        let Range { start, end } = self.segment.span;
        let span = start + self.parts.len() as u64 * PART_OFFSET_NS..end;
        self.parts.push(Splice::new(self.segment, span, Vec::new()).expect(IN_MEMORY));
        (self.stacks, self.frames) = (0, 0);
    }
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

impl Sink for Parts<'_> {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        let mut hasher = FxHasher::default();
        (sample.thread, sample.activity).hash(&mut hasher);
        stack.iter().for_each(|frame| Rc::as_ptr(frame).hash(&mut hasher));
        let part = self.part_of_stack.get(&hasher.finish()).copied().unwrap_or_else(|| {
            if self.stacks >= MAX_STACKS || self.frames >= MAX_FRAMES {
                self.add_part();
            }
            (self.stacks, self.frames) = (self.stacks + 1, self.frames + stack.len());
            self.part_of_stack.insert(hasher.finish(), self.parts.len() - 1);
            self.parts.len() - 1
        });
        // A wait that was settled late still counts in full, and pprof has no times.
        self.parts[part].sample(
            &Sample { start_ns: self.segment.span.end + part as u64 * PART_OFFSET_NS, ..*sample },
            stack,
        );
    }

    fn event(&mut self, mut event: Event) {
        match &mut event {
            // Each title would be a series of its own, and servers rewrite theirs all the time.
            Event::Process(process) => process.title.clear(),
            Event::Thread(thread) => {
                (thread.tid, thread.name) = (None, without_numbers(&thread.name))
            }
            _ => return,
        }
        self.parts.iter_mut().for_each(|part| part.event(event.clone()));
    }
}

pub fn encode(segment: &Segment) -> Vec<Payload> {
    let mut parts = Parts {
        segment,
        parts: Vec::new(),
        part_of_stack: FxHashMap::default(),
        stacks: 0,
        frames: 0,
    };
    parts.add_part();
    segment.replay(&mut parts);
    let encode_part = |part: Splice<Vec<u8>>| {
        let recording = part.finish("it was pushed").expect(IN_MEMORY);
        let mut loader = Loader::new(Selection { lines: true, ..Selection::default() });
        loader.add(Cursor::new(recording), &mut |_| None).expect(IN_MEMORY);
        let (profile, mut pprof) = (loader.finish().expect("nothing is selected"), Vec::new());
        Format::Pprof.write(&profile, profile.default_weight(), &mut pprof).expect(IN_MEMORY);
        let (start, span) = (&segment.start, &segment.span);
        Payload {
            unix_ns: start.unix_ns + span.start..start.unix_ns + span.end,
            rate_hz: start.rate_hz,
            pprof,
        }
    };
    parts.parts.into_iter().map(encode_part).collect()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use stackbraid_profile::{Activity, Kind, Process, Quality, State, Thread, Weights};

    use super::*;
    use crate::segment::Cutter;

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
    fn a_heavy_segment_is_sent_in_parts_that_pyroscope_would_take() {
        let mut cutter = Cutter::default();
        cutter.event(Event::Process(Process::default()));
        cutter.event(Event::Thread(Thread::default()));
        let activity =
            Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
        let weights = Weights { samples: 1, cpu_ns: 1, wall_ns: 1, allocations: 0 };
        let named = |name: String| Rc::new(Frame::new(Kind::Ruby, name));
        let mut stack: Vec<_> =
            (0..150).map(|depth| named(format!("Framework#layer{depth}"))).collect();
        for leaf in 0..20_000 {
            stack[149] = named(format!("Leaf#number{leaf}"));
            cutter.sample(&Sample { thread: 0, start_ns: 0, activity, weights }, &stack);
        }
        let leaves_in = |payload: &Payload| {
            let mut unpacked = Vec::new();
            flate2::read::GzDecoder::new(&payload.pprof[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked.len() < 2 << 20, "{}", unpacked.len());
            unpacked.windows(11).filter(|text| text == b"Leaf#number").count()
        };
        let leaves: Vec<_> = encode(&cutter.cut(10_000_000_000)).iter().map(leaves_in).collect();
        assert!(leaves.iter().all(|&count| count <= 16_000), "{leaves:?}");
        assert_eq!(leaves.iter().sum::<usize>(), 20_000);
    }
}
