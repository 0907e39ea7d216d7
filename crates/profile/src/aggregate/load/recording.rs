//! Adding a recording. It is read twice, since it names some things only after their samples.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};

use rustc_hash::FxHashMap;

use super::command_lines::CommandLines;
use super::tree::Tree;
use crate::aggregate::{FrameId, NodeId, Profile, Row, TimelineSample};
use crate::recording::{ReadError, Reader, Record};
use crate::view::{DebugSource, FrameFilter, View};
use crate::*;

const OTHER_CLOCKS: &str =
    "some of the recordings were made with --clock cpu, so their time off the CPU is missing";

/// What a recording says apart from its samples.
#[derive(Default)]
struct Events {
    processes: BTreeMap<u32, Process>,
    threads: BTreeMap<ThreadKey, Thread>,
    sources: FxHashMap<CodeAddress, Source>,
    duration_ns: u64,
}

impl Events {
    fn source(&self, frame: &Frame, debug: DebugSource<'_>) -> Option<Source> {
        let at = frame.native_code()?;
        match self.sources.get(at) {
            Some(recorded) if recorded.frames.iter().any(|frame| frame.file.is_some()) => {
                Some(recorded.clone())
            }
            recorded => debug(at).or_else(|| recorded.cloned()),
        }
    }
}

/// What one of a recording's frames becomes.
struct Shown {
    frames: Vec<FrameId>,
    replace_caller: bool,
}

pub struct RecordingLoader<'a> {
    pub profile: &'a mut Profile,
    pub tree: &'a mut Tree,
    pub is_first: bool,
}

impl RecordingLoader<'_> {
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
        let span = &self.profile.selection.span;
        let duration_ns = events.duration_ns.min(span.end).saturating_sub(span.start);
        self.profile.duration_ns = self.profile.duration_ns.saturating_add(duration_ns);
        Ok(defect)
    }

    fn read_events(&mut self, reader: &mut Reader<impl Read>) -> io::Result<Events> {
        let (mut events, profile) = (Events::default(), &mut self.profile);
        let mut command_lines = CommandLines::default();
        while let Some(record) = reader.next_record()? {
            if !reader.is_private() {
                command_lines.note(&record);
            }
            if let Record::Event(Event::Start(start)) = &record {
                profile.versions.add_start(start.unix_ns);
                profile.versions.has_unchecked |= !reader.is_private();
            }
            match record {
                Record::Sample(sample, _) => {
                    let end_ns = sample.start_ns.saturating_add(sample.weights.wall_ns);
                    events.duration_ns = events.duration_ns.max(end_ns);
                }
                Record::Event(Event::Start(start)) if self.is_first => profile.start = start,
                Record::Event(Event::Start(start)) => {
                    profile.has_other_rates |= start.rate_hz != profile.start.rate_hz;
                    if start.clock != profile.start.clock {
                        profile.warn(OTHER_CLOCKS.into());
                    }
                }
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
                Record::Event(Event::SourceFile(file)) => profile.versions.add(file),
                Record::Event(Event::Lost(count)) => {
                    profile.lost = profile.lost.saturating_add(count)
                }
                Record::Event(Event::Warning(warning)) => profile.warn(warning),
                _ => {}
            }
        }
        if !reader.is_private() && !profile.selection.values {
            command_lines.remove_arguments(&mut events.processes, &events.threads);
        }
        Ok(events)
    }

    /// Returns the index of each process.
    fn add_processes(&mut self, events: &Events) -> FxHashMap<u32, u32> {
        let profile = &mut self.profile;
        let first = profile.processes.len() as u32;
        profile.processes.extend(events.processes.values().cloned());
        profile.timeline.offsets_ns.resize(profile.processes.len(), profile.duration_ns);
        events.processes.keys().copied().zip(first..).collect()
    }

    /// The index of an event's process, if the event is selected.
    fn selected_process(&self, index: Option<&u32>, time_ns: u64) -> Option<u32> {
        let (selection, processes) = (&self.profile.selection, &self.profile.processes);
        index.copied().filter(|&index| {
            selection.has_process(processes[index as usize].pid)
                && selection.span.contains(&time_ns)
        })
    }

    /// Returns the index of each thread that is selected.
    fn add_threads(
        &mut self,
        events: &Events,
        processes: &FxHashMap<u32, u32>,
    ) -> FxHashMap<ThreadKey, usize> {
        let (mut alike, mut selected) = (FxHashMap::default(), FxHashMap::default());
        let profile = &mut self.profile;
        for thread in events.threads.values() {
            let Some(&process) = processes.get(&thread.process) else { continue };
            let key = if profile.selection.detail.each_thread { thread.key } else { 0 };
            let index = *alike
                .entry((key, process, thread.tid, &thread.name, thread.ractor))
                .or_insert_with(|| {
                    profile.threads.push(Thread { process, ..thread.clone() });
                    profile.threads.len() - 1
                });
            if profile.selection.has_thread(profile.processes[process as usize].pid, thread) {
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
        let (mut frames, mut stacks) = (Vec::new(), vec![0]);
        while let Some(record) = reader.next_record()? {
            match record {
                Record::Frame(frame) => {
                    let source = events.source(&frame, debug);
                    frames.push(self.show(frame, source.as_ref()));
                }
                Record::Node { parent, frame } => {
                    stacks.push(self.extend(stacks[parent as usize], &frames[frame as usize]));
                }
                Record::Sample(sample, stack) => {
                    if let Some(&thread) = threads.get(&sample.thread) {
                        self.add_sample(&sample, thread, stacks[stack as usize]);
                    }
                }
                Record::Reset => (frames, stacks) = (Vec::new(), vec![0]),
                Record::Event(Event::Collection(collection)) => {
                    let index = processes.get(&collection.process);
                    if let Some(process) = self.selected_process(index, collection.start_ns) {
                        let collection = Collection { process, ..collection };
                        self.profile.gc.add_collection(collection, self.profile.selection.detail);
                    }
                }
                Record::Event(Event::Heap(reading)) => {
                    let index = processes.get(&reading.process);
                    if let Some(process) = self.selected_process(index, reading.time_ns) {
                        let reading = HeapReading { process, ..reading };
                        self.profile.gc.add_reading(reading, self.profile.selection.detail);
                    }
                }
                Record::Event(_) => {}
            }
        }
        Ok(())
    }

    fn show(&mut self, frame: Frame, source: Option<&Source>) -> Shown {
        let selection = &self.profile.selection;
        let every_frame = FrameFilter { view: View::All, recovered: true };
        let shown = if selection.detail.all_frames { every_frame } else { selection.filter }
            .show(frame, source);
        let ids = shown.frames.into_iter().map(|mut frame| {
            if !selection.detail.all_frames {
                frame.role = Role::Work;
            }
            if !selection.detail.lines {
                (frame.line, frame.line_approximate) = (None, false);
            }
            self.tree.frame_id(frame)
        });
        Shown { frames: ids.collect(), replace_caller: shown.replace_caller }
    }

    fn extend(&mut self, mut stack: NodeId, shown: &Shown) -> NodeId {
        if shown.replace_caller && stack != 0 {
            let (parent, caller) = self.tree.nodes[stack as usize];
            if self.tree.frames[caller as usize].kind == Kind::Ruby {
                stack = parent;
            }
        }
        shown.frames.iter().fold(stack, |parent, &frame| self.tree.node_id(parent, frame))
    }

    fn add_sample(&mut self, sample: &Sample, thread: usize, stack: NodeId) {
        let Some(weights) = self.within_span(sample) else { return };
        let row = self.tree.add_row(Row { thread, activity: sample.activity, stack, weights });
        let profile = &mut self.profile;
        if profile.selection.detail.timeline {
            // Recordings are laid end to end.
            let start_ns = sample.start_ns.max(profile.selection.span.start);
            let start_ns = start_ns.saturating_add(profile.duration_ns);
            profile.timeline.push(TimelineSample { row, start_ns, weights });
        }
    }

    /// A timer sample is in or out; an interval is cut to the span.
    fn within_span(&self, sample: &Sample) -> Option<Weights> {
        let (span, weights) = (&self.profile.selection.span, sample.weights);
        if weights.samples > 0 || weights.wall_ns == 0 {
            return span.contains(&sample.start_ns).then_some(weights);
        }
        let end = sample.start_ns.saturating_add(weights.wall_ns).min(span.end);
        let wall_ns =
            end.checked_sub(sample.start_ns.max(span.start)).filter(|&inside| inside > 0)?;
        Some(Weights { wall_ns, cpu_ns: weights.cpu_ns.min(wall_ns), ..weights })
    }
}
