//! What `top` shows of a segment's profile, in a form that adds up across segments.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::{
    Detail, FrameId, FunctionIndex, NodeId, Profile, Row, Selection, Spent, place,
};
use stackbraid_profile::view::FrameFilter;
use stackbraid_profile::{Frame, HeapReading, Kind, Process, Quality, State, Thread, ThreadKey};

use crate::segment::Segment;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    pub name: Rc<str>,
    pub kind: Kind,
    /// Its library or source file.
    pub place: Option<Rc<str>>,
}

impl Function {
    fn of(frame: &Frame) -> Self {
        Self { name: Rc::clone(&frame.name), kind: frame.kind, place: place(frame).map(Into::into) }
    }
}

/// Time on the CPU.
#[derive(Default)]
pub struct Time {
    pub ns: u64,
    /// The same, by the nearest other method that led to it.
    pub under: FxHashMap<Function, u64>,
}

impl Time {
    fn count(&mut self, ns: u64, under: Option<&Function>) {
        self.ns += ns;
        if let Some(method) = under {
            *self.under.entry(method.clone()).or_default() += ns;
        }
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

/// The states that `top` tells apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadState {
    Running,
    WaitingForCpu,
    WaitingForGvl,
    BlockedWithGvl,
    Blocked,
    Idle,
}

impl ThreadState {
    fn of(Row { activity, is_idle, .. }: &Row) -> Self {
        match activity.state {
            _ if *is_idle => Self::Idle,
            State::Running | State::RunningWithoutGvl => Self::Running,
            State::Runnable => Self::WaitingForCpu,
            State::WaitingForGvl => Self::WaitingForGvl,
            State::Blocked if activity.holds_gvl == Some(true) => Self::BlockedWithGvl,
            State::Blocked => Self::Blocked,
        }
    }
}

/// A state, and the methods at the leaf of the stack, leaf first.
pub type Position = (ThreadState, Vec<Function>);

#[derive(Default)]
pub struct ThreadTimes {
    pub by_state: BTreeMap<ThreadState, u64>,
    /// Where it was last seen.
    pub latest: Option<Position>,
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
    pub waits: FxHashMap<Position, u64>,
    /// Where each endpoint's time went, and its slowest request.
    pub endpoints: BTreeMap<String, (Spent, u64)>,
    pub times: BTreeMap<ThreadKey, ThreadTimes>,
    pub threads: BTreeMap<ThreadKey, Thread>,
    pub processes: BTreeMap<u32, Process>,
    pub collector: Collector,
    pub warnings: BTreeSet<String>,
}

impl Tally {
    pub fn of(segment: &Segment, filter: FrameFilter) -> Self {
        let detail =
            Detail { timeline: true, heap_figures: true, each_thread: true, ..Detail::NONE };
        let profile = segment.profile(Selection { filter, detail, ..Selection::default() });
        let process_key = |index: u32| profile.processes[index as usize].key;
        let thread =
            |thread: &Thread| Thread { process: process_key(thread.process), ..thread.clone() };
        let mut tally = Self {
            length_ns: profile.duration_ns,
            partial: profile.samples_by_quality()[&Quality::Partial],
            lost: profile.lost,
            threads: profile.threads.iter().map(|one| (one.key, thread(one))).collect(),
            processes: profile.processes.iter().map(|one| (one.key, one.clone())).collect(),
            warnings: profile.warnings.iter().cloned().collect(),
            ..Self::default()
        };
        let (gc, collector) = (&profile.gc, &mut tally.collector);
        (collector.major, collector.minor) =
            (gc.major_count, gc.count.saturating_sub(gc.major_count));
        collector.longest_pause_ns = gc.longest.first().map_or(0, |one| one.longest_pause_ns);
        for reading in &gc.readings {
            collector.add_reading(&HeapReading {
                process: process_key(reading.process),
                ..reading.clone()
            });
        }
        for (endpoint, spent) in profile.time_by_endpoint() {
            tally.endpoints.insert(profile.endpoints[endpoint as usize].clone(), (spent, 0));
        }
        for request in profile.slowest_requests(1) {
            let name = profile.endpoints[request.endpoint as usize].clone();
            tally.endpoints.entry(name).or_default().1 = request.duration_ns;
        }
        tally.count_cpu(&profile);
        tally.count_states(&profile);
        tally
    }

    fn count_cpu(&mut self, profile: &Profile) {
        let index = FunctionIndex::of(&profile.frames);
        let functions: Vec<_> = index.functions.iter().map(|frame| Function::of(frame)).collect();
        let mut times: Vec<_> = functions.iter().map(|_| Times::default()).collect();
        // A function that is on a stack many times counts once.
        let mut last_row = vec![0; functions.len()];
        for (row, number) in profile.rows.iter().filter(|row| row.weights.samples > 0).zip(1..) {
            let cpu_ns = row.weights.cpu_ns;
            self.samples += row.weights.samples;
            self.cpu_ns += cpu_ns;
            self.collector.cpu_ns += row.activity.gc.map_or(0, |_| cpu_ns);
            let (mut leaf, mut method, mut under) = (None, None::<usize>, None);
            for frame in profile.root_first(row.stack) {
                let id = index.of_frame[frame as usize];
                if let Some(method) = method
                    && method != id
                {
                    under = Some(&functions[method]);
                }
                if std::mem::replace(&mut last_row[id], number) != number {
                    times[id].total.count(cpu_ns, under);
                }
                if functions[id].kind.is_method() {
                    method = Some(id);
                }
                leaf = Some(id);
            }
            if let Some(leaf) = leaf {
                times[leaf].own.count(cpu_ns, under);
            }
        }
        self.functions
            .extend(functions.into_iter().zip(times).filter(|(_, times)| times.total.ns > 0));
    }

    fn count_states(&mut self, profile: &Profile) {
        for sample in &profile.timeline.samples {
            let (row, wall_ns) = (&profile.rows[sample.row as usize], sample.weights.wall_ns);
            let (thread, state) = (profile.threads[row.thread].key, ThreadState::of(row));
            let position = (state, leaf_methods(profile, row.stack));
            if state > ThreadState::WaitingForCpu && state != ThreadState::Idle {
                *self.waits.entry(position.clone()).or_default() += wall_ns;
            }
            let times = self.times.entry(thread).or_default();
            *times.by_state.entry(state).or_default() += wall_ns;
            // A stack of gaps alone says little of where a thread is.
            let is_known = row.stack == 0
                || profile.leaf_first(row.stack).any(|id| profile.frame(id).kind != Kind::Gap);
            if is_known || times.latest.is_none() {
                times.latest = Some(position);
            }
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
        for (name, &(spent, slowest_ns)) in &later.endpoints {
            let sum = self.endpoints.entry(name.clone()).or_default();
            sum.0 += spent;
            sum.1 = sum.1.max(slowest_ns);
        }
        for (&key, times) in &later.times {
            let sum = self.times.entry(key).or_default();
            times
                .by_state
                .iter()
                .for_each(|(&state, ns)| *sum.by_state.entry(state).or_default() += ns);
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

/// The innermost methods down to the application's own, or the innermost functions where there are none.
fn leaf_methods(profile: &Profile, stack: NodeId) -> Vec<Function> {
    let has_methods = profile.leaf_method(stack).is_some();
    let is_shown = |&id: &FrameId| profile.frame(id).kind.is_method() == has_methods;
    let mut shown: Vec<_> = profile.leaf_first(stack).filter(is_shown).take(3).collect();
    if let Some(own) = profile.own_frame(stack).filter(|own| !shown.contains(own)) {
        shown.splice(1.., [own]);
    }
    shown.into_iter().map(|id| Function::of(profile.frame(id))).collect()
}

#[cfg(test)]
mod tests {
    use stackbraid_profile::view::View;
    use stackbraid_profile::{Activity, Event, Sample, Sink, Weights};

    use super::*;
    use crate::segment::Segmenter;

    #[test]
    fn recursion_counts_once_and_threads_that_look_alike_stay_apart() {
        let mut segmenter = Segmenter::default();
        segmenter.event(Event::Process(Process { key: 5, ..Process::default() }));
        let activity =
            Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
        for (key, ns, names) in [(6, 30, &["main", "walk", "walk"][..]), (7, 10, &["main"])] {
            segmenter.event(Event::Thread(Thread { key, process: 5, ..Thread::default() }));
            let weights = Weights { samples: 1, cpu_ns: ns, wall_ns: ns, ..Weights::default() };
            let stack: Vec<_> =
                names.iter().map(|&name| Rc::new(Frame::new(Kind::Ruby, name))).collect();
            segmenter.sample(
                &Sample { thread: key, start_ns: 0, activity, weights, labels: Default::default() },
                &stack,
            );
        }
        let tally =
            Tally::of(&segmenter.cut(100), FrameFilter { view: View::Mixed, recovered: true });

        let [main, walk] = ["main", "walk"].map(|name| Function::of(&Frame::new(Kind::Ruby, name)));
        let own_and_total =
            |function| (tally.functions[function].own.ns, tally.functions[function].total.ns);
        assert_eq!([&main, &walk].map(own_and_total), [(10, 40), (30, 30)]);
        assert_eq!(tally.functions[&walk].own.under[&main], 30);
        assert_eq!([6, 7].map(|key| tally.times[&key].by_state[&ThreadState::Running]), [30, 10]);
        assert_eq!(tally.threads[&7].process, 5);
    }
}
