//! `every-value.braid` holds each field and each variant of format 2. It was written from the values
//! below by commit d46dd91, which had serde derive the encoding. Never write it again.

use std::rc::Rc;

use stackbraid_profile::recording::{Reader, Writer};
use stackbraid_profile::*;

const STORED: &[u8] = include_bytes!("every-value.braid");

#[derive(Debug, Default, PartialEq)]
struct Contents {
    events: Vec<Event>,
    samples: Vec<(Sample, Stack)>,
}

impl Sink for Contents {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.samples.push((*sample, stack.to_vec()));
    }

    fn event(&mut self, event: Event) {
        self.events.push(event);
    }
}

fn read(file: &[u8]) -> Contents {
    let mut contents = Contents::default();
    Reader::new(file).unwrap().replay(&mut contents).unwrap();
    contents
}

fn address(offset: u64, spot: Spot) -> CodeAddress {
    let module = Rc::new(Module { path: "/lib/libz.so".into(), build_id: "c0ffee".into() });
    CodeAddress { module, offset, spot }
}

fn frames() -> Stack {
    let frame = |index: usize| {
        use {Certainty::*, Kind::*, Role::*};
        let spot = [Spot::Instruction, Spot::Jump, Spot::Function][index % 3];
        let how = [Recovered::Inlined, Recovered::TailCall][index % 2];
        Frame {
            role: [Plumbing, Handler, MachineGap, RuntimeGap, OrderGap, Work][index],
            file: Some(format!("file{index}.rb").into()),
            line: Some(1000 + index as u32),
            code: Some(address(0x5000 + index as u64, spot)),
            compiled: index == 1,
            line_approximate: index == 2,
            recovered: Some((how, [Ambiguous, Recorded, Inferred][index % 3])),
            ..Frame::new([Ruby, Cfunc, Native, Jit, Dotnet, Gap][index], format!("名前{index}"))
        }
    };
    let variant = Frame { line: None, code: Some(address(0x10, Spot::Instruction)), ..frame(0) };
    (0..6).map(frame).chain([variant, Frame::new(Kind::Ruby, "bare")]).map(Rc::new).collect()
}

fn sample(index: usize) -> (Sample, Stack) {
    use {GcPhase::*, Quality::*, State::*};
    let activity = Activity {
        state: [Running, RunningWithoutGvl, Runnable, WaitingForGvl, Blocked][index % 5],
        holds_gvl: [None, Some(true), Some(false)][index % 3],
        gc: [None, Some(Marking), Some(Sweeping), Some(Compacting)][index % 4],
        quality: [Transitional, Partial, Exact][index % 3],
    };
    let number = index as u64;
    let weights = Weights {
        samples: number % 2,
        cpu_ns: 4000 * (number % 3),
        wall_ns: 4000 * (number % 4),
        allocations: 300 * (number / 6),
        memory_bytes: 0,
    };
    let (thread, start_ns) = (index as u32 / 4, 1000 * (number * 7 % 9));
    (
        Sample { thread, start_ns, activity, weights, labels: Default::default() },
        frames()[..8 - index].to_vec(),
    )
}

fn events() -> Vec<Event> {
    let start = |clock| Start {
        unix_ns: 1 << 60,
        backend: "ptrace".into(),
        fallback_reason: Some("no eBPF".into()),
        rate_hz: 249,
        clock,
        allocations: true,
        memory: false,
    };
    let runtime = Some(RuntimeVersion { name: "ruby".into(), version: "3.4.8".into() });
    let place = SourceFrame { name: Some("f".into()), file: Some("f.c".into()), line: Some(7) };
    let figures = |figure| Figures(vec![("key".into(), figure), ("nil".into(), Figure::Nil)]);
    let figures = HeapFigures {
        stat: figures(Figure::Number(300)),
        stat_heap: vec![figures(Figure::Flag(true))],
        latest_gc_info: figures(Figure::Symbol("newobj".into())),
        resident_bytes: Some(1 << 33),
    };
    let file = |checksum| {
        Event::SourceFile(SourceFile {
            path: "a.rb".into(),
            real_path: Some("/a".into()),
            checksum,
        })
    };
    vec![
        Event::Start(start(Clock::Wall)),
        Event::Start(start(Clock::Cpu)),
        Event::Process(Process { key: 1, pid: 200, title: "puma".into(), runtime }),
        Event::Thread(Thread {
            key: 2,
            process: 1,
            tid: Some(3),
            name: "t".into(),
            ractor: Some(4),
        }),
        Event::Lost(5),
        Event::Warning("mind".into()),
        Event::Source(
            address(9, Spot::Jump),
            Source { frames: vec![place.clone()], tail_call: true },
        ),
        Event::Collection(Collection {
            process: 1,
            count: 2,
            collections: 3,
            start_ns: 4,
            pauses: 5,
            pause_ns: 6,
            longest_pause_ns: 7,
            major: true,
            reason: Some("malloc".into()),
            cause: Some(place),
            generation: None,
        }),
        Event::Heap(HeapReading { process: 1, time_ns: 8, figures }),
        file(Ok(Checksum::of(b"puts 1\n"))),
        file(Err("it was deleted".into())),
        Event::End(End { duration_ns: 10, reason: "it exited".into() }),
    ]
}

fn every_value() -> Contents {
    Contents { events: events(), samples: (0..9).map(sample).collect() }
}

#[test]
fn the_stored_file_reads_as_the_values_that_it_was_written_from() {
    assert_eq!(read(STORED), every_value());
}

#[test]
fn a_new_file_reads_as_the_values_that_it_was_written_from() {
    let (contents, mut writer) = (every_value(), Writer::new(Vec::new()).unwrap());
    contents.samples.iter().for_each(|(sample, stack)| writer.sample(sample, stack));
    contents.events.iter().for_each(|event| writer.event(event.clone()));
    let file = writer.finish().unwrap();
    assert_eq!(read(&file), contents);
}
