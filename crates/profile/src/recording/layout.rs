//! What each record holds. Every release must read these numbers, types and orders, so the lists
//! only grow: `docs/recording-format.md` says how. The model may be reordered freely, and a field or
//! variant that it gains fails to compile until it has a place here.

use std::rc::Rc;

use super::wire::{DecodeError, Decoded, Wire, fields, variants};
use crate::*;

/// A stack, as its leaf's number among the nodes since the tables were last reset.
/// Nodes count from 1; 0 is the empty stack.
pub type StackId = u32;

/// The first byte of each record.
pub mod tag {
    pub const FRAME: u8 = 1;
    pub const NODE: u8 = 2;
    pub const SAMPLE: u8 = 3;
    pub const RESET: u8 = 4;
    pub const EVENT: u8 = 5;
    pub const MOVED_FRAME: u8 = 6;
    pub const PRIVATE: u8 = 7;
    pub const LABELS: u8 = 8;
    pub const MEMORY: u8 = 9;
    /// This and all higher ones.
    pub const SHORT_SAMPLE: u8 = 128;
}

/// An earlier frame at another line and offset.
pub struct MovedFrame {
    pub original: u32,
    pub line: Option<u32>,
    pub offset_change: i64,
}

/// A stack: an earlier one, and one more frame.
pub struct Node {
    pub distance_to_parent: u32,
    pub frame: u32,
}

// These end their records, so they can have `added` fields.

fields!(Frame {
    kind: Kind, role: Role, name: Rc<str>, file: Option<Rc<str>>, line: Option<u32>,
    code: Option<CodeAddress>, compiled: bool, line_approximate: bool,
    recovered: Option<(Recovered, Certainty)>,
} unstored { real_path });
fields!(MovedFrame { original: u32, line: Option<u32>, offset_change: i64 });
fields!(Node { distance_to_parent: u32, frame: u32 });
fields!(Sample {
    thread: u32, start_ns: u64, activity: Activity, weights: Weights,
} unstored { labels });
fields!(Labels { request: Option<u64>, descriptor: Option<u32> });
fields!(Request {
    key: u64, thread: u32, endpoint: Option<String>, start_ns: u64, duration_ns: u64,
    path: Option<String>, is_over: bool,
});
fields!(Start {
    unix_ns: u64, backend: String, fallback_reason: Option<String>, rate_hz: u32, clock: Clock,
    allocations: bool,
} added { memory: bool });
fields!(End { duration_ns: u64, reason: String });
fields!(Process { key: u32, pid: u32, title: String, runtime: Option<RuntimeVersion> });
fields!(Thread { key: u32, process: u32, tid: Option<u32>, name: String, ractor: Option<u32> });
fields!(Source { frames: Vec<SourceFrame>, tail_call: bool });
fields!(Collection {
    process: u32, count: u64, collections: u64, start_ns: u64, pauses: u64, pause_ns: u64,
    longest_pause_ns: u64, major: bool, reason: Option<String>, cause: Option<SourceFrame>,
} added { generation: Option<u32> });
fields!(HeapReading { process: u32, time_ns: u64, figures: HeapFigures });
fields!(SourceFile { path: String, real_path: Option<String>, checksum: Result<Checksum, String> });

// These lie inside others, so a new field of theirs is stored by the record around them.

fields!(Module { path: String, build_id: String });
fields!(CodeAddress { module: Rc<Module>, offset: u64, spot: Spot });
fields!(SourceFrame { name: Option<String>, file: Option<String>, line: Option<u32> });
fields!(Activity { state: State, holds_gvl: Option<bool>, gc: Option<GcPhase>, quality: Quality });
fields!(Weights {
    samples: u64, cpu_ns: u64, wall_ns: u64, allocations: u64,
} unstored { memory_bytes });
fields!(RuntimeVersion { name: String, version: String });
fields!(Checksum { length: u64, crc32: u32 });
fields!(Figures { 0: Vec<(String, Figure)> });
fields!(HeapFigures {
    stat: Figures, stat_heap: Vec<Figures>, latest_gc_info: Figures, resident_bytes: Option<u64>,
});

variants!(Event {
    0 => Start(start: Start),
    1 => End(end: End),
    2 => Process(process: Process),
    3 => Thread(thread: Thread),
    4 => Lost(count: u64),
    5 => Warning(text: String),
    6 => Source(at: CodeAddress, source: Source),
    7 => Collection(collection: Collection),
    8 => Heap(reading: HeapReading),
    9 => SourceFile(file: SourceFile),
    10 => Request(request: Request),
    11 => Descriptor(key: u32, descriptor: Descriptor),
});
variants!(Descriptor { 0 => Socket(peer: String), 1 => File(path: String), 2 => Pipe(path: String) });
variants!(Kind { 0 => Ruby, 1 => Cfunc, 2 => Native, 3 => Jit, 4 => Dotnet, 5 => Gap, 6 => Kernel } else Gap);
variants!(Role {
    0 => Work, 1 => Plumbing, 2 => Handler, 3 => MachineGap, 4 => RuntimeGap, 5 => OrderGap,
} else Work);
variants!(Recovered { 0 => Inlined, 1 => TailCall });
variants!(Certainty { 0 => Recorded, 1 => Inferred, 2 => Ambiguous });
variants!(Spot { 0 => Instruction, 1 => Jump, 2 => Function });
variants!(Clock { 0 => Wall, 1 => Cpu });
variants!(Quality { 0 => Exact, 1 => Transitional, 2 => Partial });
variants!(State {
    0 => Running, 1 => RunningWithoutGvl, 2 => Runnable, 3 => WaitingForGvl, 4 => Blocked,
});
variants!(GcPhase { 0 => Marking, 1 => Sweeping, 2 => Compacting, 3 => Collecting });
variants!(Figure {
    0 => Number(number: u64), 1 => Symbol(name: String), 2 => Flag(flag: bool), 3 => Nil,
});
