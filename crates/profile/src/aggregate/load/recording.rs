//! Adding a recording. It is read twice, since it names some things only after their samples.

use std::io::{self, Read, Seek};

use rustc_hash::FxHashMap;

use super::events::Events;
use super::samples::{Placed, Samples};
use super::stacks::Stacks;
use super::tree::Tree;
use crate::aggregate::Profile;
use crate::aggregate::pattern::Patterns;
use crate::recording::{ReadError, Reader, Record};
use crate::view::DebugSource;
use crate::*;

/// Returns what is wrong with the recording, if only a part could be read.
pub fn add(
    profile: &mut Profile,
    tree: &mut Tree,
    is_first: bool,
    mut input: impl Read + Seek,
    debug: DebugSource<'_>,
) -> Result<Option<&'static str>, ReadError> {
    let mut reader = Reader::new(&mut input)?;
    let mut events = Events::read(&mut reader, profile, is_first)?;
    let defect = reader.defect();
    input.rewind()?;
    read_samples(&mut Reader::new(&mut input)?, &mut events, profile, tree, debug)?;
    let span = &profile.selection.span;
    let duration_ns = events.duration_ns.min(span.end).saturating_sub(span.start);
    profile.duration_ns = profile.duration_ns.saturating_add(duration_ns);
    profile.last_request = profile.last_request.saturating_add(events.last_request);
    profile.has_more_requests |= events.requests.has_dropped;
    Ok(defect)
}

/// Returns the index of each process.
fn add_processes(profile: &mut Profile, events: &Events) -> FxHashMap<u32, u32> {
    let first = profile.processes.len() as u32;
    profile.processes.extend(events.processes.values().cloned());
    profile.timeline.offsets_ns.resize(profile.processes.len(), profile.duration_ns);
    events.processes.keys().copied().zip(first..).collect()
}

/// The index of an event's process, if the event is selected.
fn selected_process(profile: &Profile, index: Option<&u32>, time_ns: u64) -> Option<u32> {
    let (selection, processes) = (&profile.selection, &profile.processes);
    index.copied().filter(|&index| {
        selection.has_process(processes[index as usize].pid) && selection.span.contains(&time_ns)
    })
}

/// Returns the index of each thread that is selected.
fn add_threads(
    profile: &mut Profile,
    events: &Events,
    processes: &FxHashMap<u32, u32>,
) -> FxHashMap<ThreadKey, usize> {
    let (mut alike, mut selected) = (FxHashMap::default(), FxHashMap::default());
    let choice = profile.selection.thread_choice(events.threads.values());
    for thread in events.threads.values() {
        let Some(&process) = processes.get(&thread.process) else { continue };
        let key = if profile.selection.detail.each_thread { thread.key } else { 0 };
        let index = *alike
            .entry((key, process, thread.tid, &thread.name, thread.ractor))
            .or_insert_with(|| {
                profile.threads.push(Thread { process, ..thread.clone() });
                profile.threads.len() - 1
            });
        if choice.has(thread)
            && profile.selection.has_process(profile.processes[process as usize].pid)
        {
            selected.insert(thread.key, index);
        }
    }
    selected
}

fn read_samples(
    reader: &mut Reader<impl Read>,
    events: &mut Events,
    profile: &mut Profile,
    tree: &mut Tree,
    debug: DebugSource<'_>,
) -> io::Result<()> {
    let processes = add_processes(profile, events);
    let threads = add_threads(profile, events, &processes);
    let names = events.endpoints.iter().map(String::as_str);
    let endpoints = Patterns::among(&profile.selection.endpoints, names);
    let (mut samples, mut stacks) = (Samples::new(profile, tree, endpoints), Stacks::new());
    samples.list(events.requests.take(), &threads);
    while let Some(record) = reader.next_record()? {
        let profile = &mut *samples.profile;
        match record {
            Record::Frame(frame) => {
                let source = events.source(&frame, debug);
                stacks.add_frame(frame, source);
            }
            Record::Node { parent, frame } => {
                stacks.add_node(parent, frame, &profile.selection, samples.tree);
            }
            Record::Sample(sample, stack) => {
                if let Some(&thread) = threads.get(&sample.thread) {
                    let (stack, is_compiling) = (stacks.node(stack), stacks.is_compiling(stack));
                    samples.push(Placed { sample, thread, stack, is_compiling });
                }
            }
            Record::Reset => stacks = Stacks::new(),
            Record::Event(Event::Request(request)) => samples.note_request(request),
            Record::Event(Event::Descriptor(key, what)) => samples.note_descriptor(key, what),
            Record::Event(Event::Collection(collection)) => {
                let index = processes.get(&collection.process);
                if let Some(process) = selected_process(profile, index, collection.start_ns) {
                    let collection = Collection { process, ..collection };
                    profile.gc.add_collection(collection, profile.selection.detail);
                }
            }
            Record::Event(Event::Heap(reading)) => {
                let index = processes.get(&reading.process);
                if let Some(process) = selected_process(profile, index, reading.time_ns) {
                    let reading = HeapReading { process, ..reading };
                    profile.gc.add_reading(reading, profile.selection.detail);
                }
            }
            Record::Event(_) => {}
        }
    }
    samples.finish();
    Ok(())
}
