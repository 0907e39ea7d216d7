//! A made-up recording of one second at 1000 Hz, so that all its sums are known.
//!
//! | thread | ms | what it does |
//! |---|---|---|
//! | main | 0-600 | `Shop#price` |
//! | | 600-900 | `Shop#pack`, in a function that zlib inlined |
//! | | 900-1000 | a major collection under `Shop#price` |
//! | worker | 0-1000 | sleeps in `Shop#wait` |

#[path = "script.rs"]
pub mod script;

use std::io::{self, Cursor, Write};
use std::rc::Rc;

use stackbraid_profile::aggregate::{Detail, Loader, Profile, Selection, Weight};
use stackbraid_profile::*;

pub use self::script::MS;
use self::script::{RUNNING, Script, compiled};

pub const BLOCKED: Activity = Activity { state: State::Blocked, holds_gvl: Some(false), ..RUNNING };

fn ruby(name: &str, line: u32) -> Frame {
    script::ruby(name, "/app/shop.rb", line)
}

fn deflate() -> Frame {
    compiled(Kind::Native, "deflate", "/lib/libz.so")
}

fn price() -> Stack {
    [ruby("<main>", 9), ruby("Shop#price", 2)].map(Rc::new).into()
}

fn pack() -> Stack {
    let plumbing = Frame { role: Role::Plumbing, ..Frame::new(Kind::Native, "vm_exec_core") };
    let method = Frame::new(Kind::Cfunc, "Zlib.deflate");
    [plumbing, ruby("<main>", 9), ruby("Shop#pack", 5), method, deflate()].map(Rc::new).into()
}

fn wait() -> Stack {
    [ruby("Shop#wait", 7), Frame::new(Kind::Cfunc, "Kernel#sleep")].map(Rc::new).into()
}

fn zlib_source() -> Source {
    let function = |name: &str| SourceFrame { name: Some(name.into()), ..SourceFrame::default() };
    Source { frames: vec![function("deflate"), function("longest_match")], tail_call: false }
}

pub fn debug(at: &CodeAddress) -> Option<Source> {
    (Some(at) == deflate().code.as_ref()).then(zlib_source)
}

pub fn collection() -> Collection {
    let cause = SourceFrame {
        name: Some("Shop#price".into()),
        file: Some("shop.rb".into()),
        line: Some(2),
    };
    Collection {
        process: 100,
        count: 3,
        collections: 1,
        start_ns: 900 * MS,
        pauses: 1,
        pause_ns: 100 * MS,
        longest_pause_ns: 100 * MS,
        major: true,
        reason: Some("newobj".into()),
        cause: Some(cause),
        generation: None,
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
    let mut script = Script::in_memory();
    script.thread((100, "shop"), 100, "main");
    script.thread((100, "shop"), 101, "worker");
    let collecting = Activity { gc: Some(GcPhase::Marking), ..RUNNING };
    for (thread, span, activity, stack) in [
        (100, 0..600, RUNNING, price()),
        (100, 600..900, RUNNING, pack()),
        (100, 900..1000, collecting, price()),
        (101, 0..1000, BLOCKED, wait()),
    ] {
        script.spend(
            thread,
            span,
            activity,
            &stack.iter().map(|frame| &**frame).collect::<Vec<_>>(),
        );
    }
    script.event(Event::Collection(collection()));
    script.event(Event::Heap(HeapReading { process: 100, time_ns: 500 * MS, figures: heap(2) }));
    script.finish(1000, "it exited")
}

pub fn load(recording: &[u8], selection: Selection) -> Profile {
    let mut loader = Loader::new(selection);
    loader.add(Cursor::new(recording), &mut debug).unwrap();
    loader.finish().unwrap()
}

pub fn profile(detail: Detail) -> Profile {
    load(&recording(), Selection { detail, ..Selection::default() })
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
