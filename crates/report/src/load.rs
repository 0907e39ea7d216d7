//! Reading recordings into a [`Profile`]. Its size depends on the distinct stacks that a view
//! shows, and not on how long a recording is.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_profile::recording::{ReadError, Reader, Record};
use stackbraid_profile::*;

use crate::profile::{FrameId, NodeId, Profile, Row};
use crate::view::Lens;

/// Finds debug information that a recording lacks.
pub type DebugSource<'a> = &'a mut dyn FnMut(&CodeAddress) -> Option<Source>;

/// What to take from a recording.
#[derive(Debug, Clone)]
pub struct Selection {
    /// Which frames.
    pub lens: Lens,
    /// Whether to keep every detail: each frame's line, and each collection and reading of the heap.
    pub lines: bool,
    /// Only this process.
    pub process: Option<u32>,
    /// Only the threads with this name or id.
    pub thread: Option<String>,
    /// Only this span, in nanoseconds from the start.
    pub span: Range<u64>,
}

impl Default for Selection {
    /// All of a recording, in the mixed view, without lines.
    fn default() -> Self {
        let lens = Lens { view: crate::View::default(), recovered: true };
        Self { lens, lines: false, process: None, thread: None, span: 0..u64::MAX }
    }
}

/// Why a profile could not be made.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// No process has the id that was asked for.
    #[error("no process {0} is in the recording; it has {1}")]
    NoSuchProcess(u32, String),
    /// No thread has the name or id that was asked for.
    #[error("no thread `{0}` is in the recording; it has {1}")]
    NoSuchThread(String, String),
}

/// Sums up recordings, one after another.
pub struct Loader {
    selection: Selection,
    profile: Profile,
    texts: FxHashSet<Rc<str>>,
    modules: FxHashSet<Rc<Module>>,
    frames: FxHashMap<Frame, FrameId>,
    nodes: FxHashMap<(NodeId, FrameId), NodeId>,
    rows: FxHashMap<(usize, Activity, NodeId), usize>,
    recordings: usize,
}

/// What a recording says apart from its samples, some of it only after them.
#[derive(Default)]
struct Events {
    processes: std::collections::BTreeMap<u32, Process>,
    threads: std::collections::BTreeMap<ThreadKey, Thread>,
    sources: FxHashMap<CodeAddress, Source>,
    duration_ns: u64,
}

fn intern<T: Eq + std::hash::Hash + ?Sized>(known: &mut FxHashSet<Rc<T>>, value: Rc<T>) -> Rc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(Rc::clone(&value));
        value
    })
}

impl Loader {
    /// An empty profile.
    pub fn new(selection: Selection) -> Self {
        let profile = Profile { nodes: vec![(0, 0)], ..Profile::default() };
        let (texts, modules, frames, nodes, rows) = Default::default();
        Self { selection, profile, texts, modules, frames, nodes, rows, recordings: 0 }
    }

    /// Adds a recording. Returns what is wrong with it, if only a part could be read.
    pub fn add(
        &mut self,
        mut input: impl Read + Seek,
        debug: DebugSource<'_>,
    ) -> Result<Option<&'static str>, ReadError> {
        let mut reader = Reader::new(&mut input)?;
        let events = self.read_events(&mut reader)?;
        let defect = reader.defect();
        input.rewind()?;
        self.read_samples(&mut Reader::new(&mut input)?, &events, debug)?;
        let span = &self.selection.span;
        let duration_ns = events.duration_ns.min(span.end).saturating_sub(span.start);
        self.profile.duration_ns = self.profile.duration_ns.saturating_add(duration_ns);
        self.recordings += 1;
        Ok(defect)
    }

    fn read_events(&mut self, reader: &mut Reader<impl Read>) -> io::Result<Events> {
        let (mut events, profile) = (Events::default(), &mut self.profile);
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Sample(sample, _) => {
                    events.duration_ns = events
                        .duration_ns
                        .max(sample.start_ns.saturating_add(sample.weights.wall_ns));
                }
                Record::Event(Event::Start(start)) if self.recordings == 0 => profile.start = start,
                Record::Event(Event::End(end)) => {
                    (events.duration_ns, profile.end_reason) = (end.duration_ns, Some(end.reason))
                }
                Record::Event(Event::Process(process)) => {
                    drop(events.processes.insert(process.key, process))
                }
                Record::Event(Event::Thread(thread)) => {
                    drop(events.threads.insert(thread.key, thread))
                }
                Record::Event(Event::Source(at, source)) => drop(events.sources.insert(at, source)),
                Record::Event(Event::Lost(count)) => {
                    profile.lost = profile.lost.saturating_add(count)
                }
                Record::Event(Event::Warning(warning)) if !profile.warnings.contains(&warning) => {
                    profile.warnings.push(warning)
                }
                _ => {}
            }
        }
        Ok(events)
    }

    fn is_selected(&self, thread: &Thread) -> bool {
        let is_named = |wanted: &String| {
            thread.name == *wanted || thread.tid.is_some_and(|tid| tid.to_string() == *wanted)
        };
        self.selection
            .process
            .is_none_or(|pid| self.profile.processes[thread.process as usize].pid == pid)
            && self.selection.thread.as_ref().is_none_or(is_named)
    }

    /// Returns the index of each process.
    fn add_processes(&mut self, events: &Events) -> FxHashMap<u32, u32> {
        let first = self.profile.processes.len() as u32;
        self.profile.processes.extend(events.processes.values().cloned());
        events.processes.keys().copied().zip(first..).collect()
    }

    /// The index of an event's process, if the event is selected.
    fn selected_process(&self, index: Option<&u32>, time_ns: u64) -> Option<u32> {
        let is_wanted = |index: &u32| {
            self.selection
                .process
                .is_none_or(|pid| self.profile.processes[*index as usize].pid == pid)
        };
        index.copied().filter(is_wanted).filter(|_| self.selection.span.contains(&time_ns))
    }

    /// Returns the index of each thread that is selected. Threads that look alike become one.
    fn add_threads(
        &mut self,
        events: &Events,
        processes: &FxHashMap<u32, u32>,
    ) -> FxHashMap<ThreadKey, usize> {
        let (mut alike, mut selected) = (FxHashMap::default(), FxHashMap::default());
        for thread in events.threads.values() {
            let Some(&process) = processes.get(&thread.process) else { continue };
            let index = *alike
                .entry((process, thread.tid, &thread.name, thread.ractor))
                .or_insert_with(|| {
                    self.profile.threads.push(Thread { process, ..thread.clone() });
                    self.profile.threads.len() - 1
                });
            if self.is_selected(&self.profile.threads[index]) {
                selected.insert(thread.key, index);
            }
        }
        selected
    }

    fn read_samples(
        &mut self,
        reader: &mut Reader<impl Read>,
        events: &Events,
        debug: DebugSource<'_>,
    ) -> io::Result<()> {
        let processes = self.add_processes(events);
        let threads = self.add_threads(events, &processes);
        // What each of the recording's frames and stacks becomes.
        let (mut frames, mut stacks) = (Vec::<(Vec<FrameId>, bool)>::new(), vec![0]);
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Frame(frame) => {
                    let source = frame.code.as_ref().and_then(|at| match events.sources.get(at) {
                        Some(recorded)
                            if recorded.frames.iter().any(|frame| frame.file.is_some()) =>
                        {
                            Some(recorded.clone())
                        }
                        recorded => debug(at).or_else(|| recorded.cloned()),
                    });
                    let shown = self.selection.lens.show(frame, source.as_ref());
                    frames.push((
                        shown.frames.into_iter().map(|frame| self.frame_id(frame)).collect(),
                        shown.replace_caller,
                    ));
                }
                Record::Node { parent, frame } => {
                    let ((shown, replace_caller), mut node) =
                        (&frames[frame as usize], stacks[parent as usize]);
                    let (caller_parent, caller) = self.profile.nodes[node as usize];
                    if *replace_caller && node != 0 && self.profile.frame(caller).kind == Kind::Ruby
                    {
                        node = caller_parent;
                    }
                    stacks.push(
                        shown.iter().fold(node, |parent, &frame| self.node_id(parent, frame)),
                    );
                }
                Record::Sample(sample, stack) => {
                    if let Some((&thread, weights)) =
                        threads.get(&sample.thread).zip(self.within_span(&sample))
                    {
                        self.add_row(Row {
                            thread,
                            activity: sample.activity,
                            stack: stacks[stack as usize],
                            weights,
                        });
                    }
                }
                Record::Forget => (frames, stacks) = (Vec::new(), vec![0]),
                Record::Event(Event::Collection(collection)) => {
                    if let Some(process) = self
                        .selected_process(processes.get(&collection.process), collection.start_ns)
                    {
                        self.profile.collector.add_collection(
                            Collection { process, ..collection },
                            self.selection.lines,
                        );
                    }
                }
                Record::Event(Event::Heap(reading)) => {
                    if let Some(process) =
                        self.selected_process(processes.get(&reading.process), reading.time_ns)
                    {
                        self.profile
                            .collector
                            .add_reading(HeapReading { process, ..reading }, self.selection.lines);
                    }
                }
                Record::Event(_) => {}
            }
        }
        Ok(())
    }

    /// A timer sample is in or out; an interval is cut to the span.
    fn within_span(&self, sample: &Sample) -> Option<Weights> {
        let (span, weights) = (&self.selection.span, sample.weights);
        if weights.samples > 0 || weights.wall_ns == 0 {
            return span.contains(&sample.start_ns).then_some(weights);
        }
        let end = sample.start_ns.saturating_add(weights.wall_ns).min(span.end);
        let wall_ns =
            end.checked_sub(sample.start_ns.max(span.start)).filter(|&inside| inside > 0)?;
        Some(Weights { wall_ns, cpu_ns: weights.cpu_ns.min(wall_ns), ..weights })
    }

    fn frame_id(&mut self, mut frame: Frame) -> FrameId {
        frame.role = Role::Work;
        if !self.selection.lines {
            (frame.line, frame.line_approximate) = (None, false);
        }
        frame.name = intern(&mut self.texts, frame.name);
        frame.file = frame.file.map(|file| intern(&mut self.texts, file));
        frame.code = frame.code.map(|at| CodeAddress {
            module: intern(&mut self.modules, at.module),
            offset: 0,
            spot: Spot::Function,
        });
        *self.frames.entry(frame).or_insert_with_key(|frame| {
            self.profile.frames.push(frame.clone());
            self.profile.frames.len() as FrameId - 1
        })
    }

    fn node_id(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        *self.nodes.entry((parent, frame)).or_insert_with(|| {
            self.profile.nodes.push((parent, frame));
            self.profile.nodes.len() as NodeId - 1
        })
    }

    fn add_row(&mut self, row: Row) {
        let index = *self.rows.entry((row.thread, row.activity, row.stack)).or_insert_with(|| {
            self.profile.rows.push(Row { weights: Weights::default(), ..row });
            self.profile.rows.len() - 1
        });
        self.profile.rows[index].weights += row.weights;
    }

    /// The sum of the recordings.
    pub fn finish(self) -> Result<Profile, LoadError> {
        let listed = |names: std::collections::BTreeSet<String>| match names.len() {
            0 => "none".to_owned(),
            count => names
                .into_iter()
                .take(12)
                .chain((count > 12).then(|| "and more".into()))
                .collect::<Vec<_>>()
                .join(", "),
        };
        let Profile { processes, threads, .. } = &self.profile;
        match (self.selection.process, &self.selection.thread) {
            (Some(pid), _) if processes.iter().all(|process| process.pid != pid) => {
                Err(LoadError::NoSuchProcess(
                    pid,
                    listed(processes.iter().map(|process| process.pid.to_string()).collect()),
                ))
            }
            (_, Some(name)) if !threads.iter().any(|thread| self.is_selected(thread)) => {
                Err(LoadError::NoSuchThread(
                    name.clone(),
                    listed(threads.iter().map(|thread| thread.name.clone()).collect()),
                ))
            }
            _ => Ok(self.profile),
        }
    }
}
