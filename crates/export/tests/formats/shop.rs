//! A made-up recording of one second at 1000 Hz, so that all its sums are known.
//!
//! | thread | ms | what it does |
//! |---|---|---|
//! | main | 0-600 | `Shop#price` |
//! | | 600-900 | `Shop#pack`, in a function that zlib inlined |
//! | | 900-1000 | a major collection under `Shop#price` |
//! | worker | 0-1000 | sleeps in `Shop#wait` |

use std::io::{self, Cursor, Write};
use std::rc::Rc;

use stackbraid_profile::aggregate::{Detail, Loader, Profile, Selection, Weight};
use stackbraid_profile::recording::Writer;
use stackbraid_profile::*;

pub const MS: u64 = 1_000_000;
const RUNNING: Activity =
    Activity { state: State::Running, holds_gvl: Some(true), gc: None, quality: Quality::Exact };
const BLOCKED: Activity = Activity { state: State::Blocked, holds_gvl: Some(false), ..RUNNING };

fn ruby(name: &str, line: u32) -> Frame {
    Frame { file: Some("/app/shop.rb".into()), line: Some(line), ..Frame::new(Kind::Ruby, name) }
}

fn in_zlib() -> CodeAddress {
    let module = Rc::new(Module { path: "/lib/libz.so".into(), build_id: "c0ffee".into() });
    CodeAddress { module, offset: 16, spot: Spot::Instruction }
}

fn price() -> Stack {
    [ruby("<main>", 9), ruby("Shop#price", 2)].map(Rc::new).into()
}

fn pack() -> Stack {
    let plumbing = Frame { role: Role::Plumbing, ..Frame::new(Kind::Native, "vm_exec_core") };
    let deflate = Frame { code: Some(in_zlib()), ..Frame::new(Kind::Native, "deflate") };
    let method = Frame::new(Kind::Cfunc, "Zlib.deflate");
    [plumbing, ruby("<main>", 9), ruby("Shop#pack", 5), method, deflate].map(Rc::new).into()
}

fn wait() -> Stack {
    [ruby("Shop#wait", 7), Frame::new(Kind::Cfunc, "Kernel#sleep")].map(Rc::new).into()
}

fn zlib_source() -> Source {
    let function = |name: &str| SourceFrame { name: Some(name.into()), ..SourceFrame::default() };
    Source { frames: vec![function("deflate"), function("longest_match")], tail_call: false }
}

pub fn debug(at: &CodeAddress) -> Option<Source> {
    (*at == in_zlib()).then(zlib_source)
}

pub fn collection() -> Collection {
    let cause = SourceFrame {
        name: Some("Shop#price".into()),
        file: Some("shop.rb".into()),
        line: Some(2),
    };
    Collection {
        process: 0,
        count: 3,
        collections: 1,
        start_ns: 900 * MS,
        pauses: 1,
        pause_ns: 100 * MS,
        longest_pause_ns: 100 * MS,
        major: true,
        reason: Some("newobj".into()),
        cause: Some(cause),
    }
}

/// A heap after this many collections, each of which took 500 ms.
pub fn heap(count: u64) -> HeapFigures {
    let stat = [
        ("count", count),
        ("minor_gc_count", count),
        ("time", 500 * count),
        ("heap_allocated_pages", 64),
    ];
    let stat = Figures(stat.map(|(key, number)| (key.into(), Figure::Number(number))).into());
    HeapFigures { stat, resident_bytes: Some(8 << 20), ..HeapFigures::default() }
}

/// The process at 700 ms, if the worker were joining the main thread.
pub fn inspection() -> Inspection {
    let thread = |tid, name: &str, activity, stack, waits_for| InspectedThread {
        tid: Some(tid),
        name: name.into(),
        ractor: Some(1),
        activity,
        stack: InspectedStack { frames: stack, ..InspectedStack::default() },
        endpoint: None,
        path: None,
        waits_for,
        descriptors: Vec::new(),
        fibers: Vec::new(),
    };
    let joins = Some(Wait { reason: WaitReason::Join, thread: 0 });
    let threads = vec![
        thread(100, "main", RUNNING, pack(), None),
        thread(101, "worker", BLOCKED, wait(), joins),
    ];
    Inspection { pid: 100, title: "shop".into(), runtime: None, threads }
}

fn recording() -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.event(Event::Start(Start { backend: "ebpf".into(), rate_hz: 1000, ..Start::default() }));
    writer.event(Event::Process(Process { key: 0, pid: 100, title: "shop".into(), runtime: None }));
    for (key, name) in [(0, "main"), (1, "worker")] {
        let tid = Some(100 + key);
        writer.event(Event::Thread(Thread {
            key,
            process: 0,
            tid,
            name: name.into(),
            ractor: Some(1),
        }));
    }
    let collecting = Activity { gc: Some(GcPhase::Marking), ..RUNNING };
    let weights = Weights { samples: 1, cpu_ns: MS, wall_ns: MS, allocations: 0 };
    for (span, activity, stack) in
        [(0..600, RUNNING, price()), (600..900, RUNNING, pack()), (900..1000, collecting, price())]
    {
        for ms in span {
            writer.sample(
                &Sample {
                    thread: 0,
                    start_ns: ms * MS,
                    activity,
                    weights,
                    labels: Default::default(),
                },
                &stack,
            );
        }
    }
    let weights = Weights { wall_ns: 1000 * MS, ..Weights::default() };
    writer.sample(
        &Sample { thread: 1, start_ns: 0, activity: BLOCKED, weights, labels: Default::default() },
        &wait(),
    );
    writer.event(Event::Collection(collection()));
    writer.event(Event::Heap(HeapReading { process: 0, time_ns: 500 * MS, figures: heap(2) }));
    writer.event(Event::End(End { duration_ns: 1000 * MS, reason: "it exited".into() }));
    writer.finish().unwrap()
}

pub fn profile(detail: Detail) -> Profile {
    let mut loader = Loader::new(Selection { detail, ..Selection::default() });
    loader.add(Cursor::new(recording()), &mut debug).unwrap();
    loader.finish().unwrap()
}

pub fn written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// The recording in a format that is text.
pub fn report(
    detail: Detail,
    write: fn(&Profile, Weight, &mut dyn Write) -> io::Result<()>,
    weight: Weight,
) -> String {
    written(|out| write(&profile(detail), weight, out))
}

/// Checks that the text has each of these, however its columns are spaced.
#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(words.contains(phrase), "`{phrase}` is not in:\n{text}");
    }
}
