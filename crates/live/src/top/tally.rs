//! What a segment comes to, under one view.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_profile::{
    Activity, Event, Frame, HeapReading, Kind, Process, Quality, Sample, Sink, State, Thread,
    ThreadKey,
};
use stackbraid_report::Lens;

use crate::segment::Segment;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: Rc<str>,
    pub kind: Kind,
    /// Its library or source file.
    pub place: Option<Rc<str>>,
}

/// Time on the CPU.
#[derive(Default)]
pub struct Time {
    pub ns: u64,
    /// The same, by the nearest other method that led to it.
    pub under: FxHashMap<Function, u64>,
}

impl Time {
    fn count(&mut self, ns: u64, under: Option<Function>) {
        self.ns += ns;
        under.into_iter().for_each(|method| *self.under.entry(method).or_default() += ns);
    }

    fn add(&mut self, other: &Self) {
        self.ns += other.ns;
        other
            .under
            .iter()
            .for_each(|(method, ns)| *self.under.entry(method.clone()).or_default() += ns);
    }
}

#[derive(Default)]
pub struct Times {
    pub own: Time,
    pub total: Time,
}

/// A thread's state, as far as it tells something.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doing {
    Running,
    WaitingForCpu,
    WaitingForGvl,
    BlockedWithGvl,
    Blocked,
}

impl Doing {
    fn of(activity: Activity) -> Self {
        match activity.state {
            State::Running | State::RunningWithoutGvl => Self::Running,
            State::Runnable => Self::WaitingForCpu,
            State::WaitingForGvl => Self::WaitingForGvl,
            State::Blocked if activity.holds_gvl == Some(true) => Self::BlockedWithGvl,
            State::Blocked => Self::Blocked,
        }
    }
}

/// A state, and the methods at the leaf of the stack, leaf first.
pub type Whereabouts = (Doing, Vec<Function>);

#[derive(Default)]
pub struct ThreadTimes {
    pub by_state: BTreeMap<Doing, u64>,
    /// Where it was last seen, and when.
    pub latest: Option<(u64, Whereabouts)>,
}

#[derive(Default)]
pub struct Collector {
    pub minor: u64,
    pub major: u64,
    pub cpu_ns: u64,
    pub longest_pause_ns: u64,
    /// The first and the last reading of each process.
    pub readings: BTreeMap<u32, (HeapReading, HeapReading)>,
}

#[derive(Default)]
pub struct Tally {
    pub length_ns: u64,
    pub samples: u64,
    pub partial: u64,
    pub lost: u64,
    pub cpu_ns: u64,
    pub functions: FxHashMap<Function, Times>,
    pub waits: FxHashMap<(ThreadKey, Whereabouts), u64>,
    pub times: BTreeMap<ThreadKey, ThreadTimes>,
    pub threads: BTreeMap<ThreadKey, Thread>,
    pub processes: BTreeMap<u32, Process>,
    pub collector: Collector,
    pub warnings: BTreeSet<String>,
}

impl Tally {
    pub fn of(segment: &Segment, lens: Lens) -> Self {
        let tally = Self { length_ns: segment.span.end - segment.span.start, ..Self::default() };
        let (shown, ids, functions) = Default::default();
        let mut counter =
            Counter { segment, lens, tally, shown, ids, functions, stack: Vec::new() };
        segment.replay(&mut counter);
        let sampled = counter.functions.into_iter().filter(|counted| counted.times.total.ns > 0);
        Self {
            functions: sampled.map(|counted| (counted.function, counted.times)).collect(),
            ..counter.tally
        }
    }

    /// Adds a later one.
    pub fn add(&mut self, later: &Self) {
        self.length_ns += later.length_ns;
        self.samples += later.samples;
        self.partial += later.partial;
        self.lost += later.lost;
        self.cpu_ns += later.cpu_ns;
        for (function, times) in &later.functions {
            let sum = self.functions.entry(function.clone()).or_default();
            sum.own.add(&times.own);
            sum.total.add(&times.total);
        }
        later
            .waits
            .iter()
            .for_each(|(wait, ns)| *self.waits.entry(wait.clone()).or_default() += ns);
        for (&key, times) in &later.times {
            let sum = self.times.entry(key).or_default();
            times
                .by_state
                .iter()
                .for_each(|(&doing, ns)| *sum.by_state.entry(doing).or_default() += ns);
            sum.latest.clone_from(&times.latest);
        }
        self.threads.extend(later.threads.clone());
        self.processes.extend(later.processes.clone());
        self.warnings.extend(later.warnings.iter().cloned());
        let (sum, later) = (&mut self.collector, &later.collector);
        sum.minor += later.minor;
        sum.major += later.major;
        sum.cpu_ns += later.cpu_ns;
        sum.longest_pause_ns = sum.longest_pause_ns.max(later.longest_pause_ns);
        later.readings.values().for_each(|(first, last)| {
            [first, last].into_iter().for_each(|reading| sum.add_reading(reading))
        });
    }
}

impl Collector {
    fn add_reading(&mut self, reading: &HeapReading) {
        let ends = self
            .readings
            .entry(reading.process)
            .or_insert_with(|| (reading.clone(), reading.clone()));
        ends.1.clone_from(reading);
    }
}

struct Counted {
    function: Function,
    times: Times,
    /// The count of samples when it was last counted, so that recursion counts once.
    last_sample: u64,
}

struct Counter<'a> {
    segment: &'a Segment,
    lens: Lens,
    tally: Tally,
    /// The functions that each frame stands for. The `Rc` keeps the address from being used again.
    shown: FxHashMap<*const Frame, (Rc<Frame>, Vec<usize>)>,
    ids: FxHashMap<Function, usize>,
    functions: Vec<Counted>,
    stack: Vec<usize>,
}

impl Counter<'_> {
    fn read_stack(&mut self, frames: &[Rc<Frame>]) {
        self.stack.clear();
        for frame in frames {
            let (_, ids) = self.shown.entry(Rc::as_ptr(frame)).or_insert_with(|| {
                let mut source = |frame: &Frame| self.segment.sources.get(frame.code.as_ref()?);
                let id_of = |frame: Frame| {
                    let place =
                        frame.code.as_ref().map(|at| at.module.file_name().into()).or(frame.file);
                    let function = Function { name: frame.name, kind: frame.kind, place };
                    *self.ids.entry(function).or_insert_with_key(|function| {
                        self.functions.push(Counted {
                            function: function.clone(),
                            times: Times::default(),
                            last_sample: 0,
                        });
                        self.functions.len() - 1
                    })
                };
                (
                    Rc::clone(frame),
                    self.lens
                        .apply(&vec![Rc::clone(frame)], &mut source)
                        .into_iter()
                        .map(id_of)
                        .collect(),
                )
            });
            self.stack.extend(&*ids);
        }
    }

    fn count_cpu(&mut self, cpu_ns: u64) {
        let (mut method, mut under) = (None::<usize>, None);
        for &id in &self.stack {
            if let Some(method) = method.filter(|&method| method != id) {
                under = Some(self.functions[method].function.clone());
            }
            let counted = &mut self.functions[id];
            if std::mem::replace(&mut counted.last_sample, self.tally.samples) != self.tally.samples
            {
                counted.times.total.count(cpu_ns, under.clone());
            }
            method = if counted.function.kind.is_method() { Some(id) } else { method };
        }
        if let Some(&leaf) = self.stack.last() {
            self.functions[leaf].times.own.count(cpu_ns, under);
        }
    }

    /// The innermost methods, or the innermost functions where there are none.
    fn leaf_methods(&self) -> Vec<Function> {
        let leaf_first = || self.stack.iter().rev().map(|&id| &self.functions[id].function);
        let has_methods = leaf_first().any(|function| function.kind.is_method());
        leaf_first()
            .filter(|function| function.kind.is_method() == has_methods)
            .take(3)
            .cloned()
            .collect()
    }
}

impl Sink for Counter<'_> {
    fn sample(&mut self, sample: &Sample, frames: &[Rc<Frame>]) {
        let (weights, doing) = (sample.weights, Doing::of(sample.activity));
        self.read_stack(frames);
        if weights.samples > 0 {
            self.tally.samples += weights.samples;
            self.tally.partial += u64::from(sample.activity.quality == Quality::Partial);
            self.tally.cpu_ns += weights.cpu_ns;
            self.tally.collector.cpu_ns += sample.activity.gc.map_or(0, |_| weights.cpu_ns);
            self.count_cpu(weights.cpu_ns);
        }
        let whereabouts = (doing, self.leaf_methods());
        if doing > Doing::WaitingForCpu {
            *self.tally.waits.entry((sample.thread, whereabouts.clone())).or_default() +=
                weights.wall_ns;
        }
        let times = self.tally.times.entry(sample.thread).or_default();
        *times.by_state.entry(doing).or_default() += weights.wall_ns;
        // Time that nothing saw says little of where a thread is.
        let is_seen = frames.iter().any(|frame| frame.kind != Kind::Gap);
        if is_seen && times.latest.as_ref().is_none_or(|(since_ns, _)| sample.start_ns >= *since_ns)
            || times.latest.is_none()
        {
            times.latest = Some((sample.start_ns, whereabouts));
        }
    }

    fn event(&mut self, event: Event) {
        let tally = &mut self.tally;
        match event {
            Event::Process(process) => drop(tally.processes.insert(process.key, process)),
            Event::Thread(thread) => drop(tally.threads.insert(thread.key, thread)),
            Event::Lost(count) => tally.lost += count,
            Event::Warning(warning) => _ = tally.warnings.insert(warning),
            Event::Heap(reading) => tally.collector.add_reading(&reading),
            Event::Collection(collection) => {
                let collector = &mut tally.collector;
                collector.major += u64::from(collection.major);
                collector.minor += collection.collections.saturating_sub(collection.major.into());
                collector.longest_pause_ns =
                    collector.longest_pause_ns.max(collection.longest_pause_ns);
            }
            _ => {}
        }
    }
}
