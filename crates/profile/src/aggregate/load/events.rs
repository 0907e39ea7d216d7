//! The first reading of a recording: all that it says apart from its samples.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use rustc_hash::FxHashMap;

use super::command_lines::CommandLines;
use super::requests::Slowest;
use crate::aggregate::pattern::Patterns;
use crate::aggregate::{Profile, Selection};
use crate::recording::{Reader, Record};
use crate::view::DebugSource;
use crate::*;

const OTHER_CLOCKS: &str =
    "some of the recordings were made with --clock cpu, so their time off the CPU is missing";

#[derive(Default)]
pub struct Events {
    pub processes: BTreeMap<u32, Process>,
    pub threads: BTreeMap<ThreadKey, Thread>,
    sources: FxHashMap<CodeAddress, Source>,
    pub duration_ns: u64,
    pub endpoints: BTreeSet<String>,
    /// The slowest of those that may be selected.
    pub requests: Slowest,
    pub last_request: RequestKey,
}

impl Events {
    /// What concerns the whole profile goes straight there.
    pub fn read(
        reader: &mut Reader<impl Read>,
        profile: &mut Profile,
        is_first: bool,
    ) -> io::Result<Self> {
        let (mut events, mut command_lines) = (Self::default(), CommandLines::default());
        // The names are not all known yet, so each pattern may still stand for a part of one.
        let endpoints = Patterns::among(&profile.selection.endpoints, std::iter::empty());
        while let Some(record) = reader.next_record()? {
            if !reader.is_private() {
                command_lines.note(&record);
            }
            let event = match record {
                Record::Event(event) => event,
                Record::Sample(sample, _) => {
                    let end_ns = sample.start_ns.saturating_add(sample.weights.wall_ns);
                    events.duration_ns = events.duration_ns.max(end_ns);
                    continue;
                }
                _ => continue,
            };
            match event {
                Event::Start(start) => {
                    profile.versions.has_unchecked |= !reader.is_private();
                    add_start(profile, start, is_first);
                }
                Event::End(end) => {
                    (events.duration_ns, profile.end_reason) = (end.duration_ns, Some(end.reason))
                }
                Event::Process(process) => drop(events.processes.insert(process.key, process)),
                Event::Thread(thread) => drop(events.threads.insert(thread.key, thread)),
                Event::Source(at, source) => drop(events.sources.insert(at, source)),
                Event::SourceFile(file) => profile.versions.add(file),
                Event::Lost(count) => profile.lost = profile.lost.saturating_add(count),
                Event::Warning(warning) => profile.warn(warning),
                Event::Request(request) => events.add_request(request, profile, &endpoints),
                _ => {}
            }
        }
        if !reader.is_private() && !profile.selection.values {
            command_lines.remove_arguments(&mut events.processes, &events.threads);
        }
        Ok(events)
    }

    fn add_request(&mut self, request: Request, profile: &Profile, endpoints: &Patterns) {
        self.last_request = self.last_request.max(request.key);
        let Some(endpoint) = &request.endpoint else { return };
        if !self.endpoints.contains(endpoint) {
            self.endpoints.insert(endpoint.clone());
        }
        let Selection { span, request: wanted, .. } = &profile.selection;
        let end_ns = request.start_ns.saturating_add(request.duration_ns);
        if wanted.is_none_or(|id| id == request.key.saturating_add(profile.last_request))
            && (request.start_ns < span.end && end_ns >= span.start)
            && endpoints.choose(endpoint)
        {
            self.requests.add(request);
        }
    }

    pub fn source(&self, frame: &Frame, debug: DebugSource<'_>) -> Option<Source> {
        let at = frame.native_code()?;
        match self.sources.get(at) {
            Some(recorded) if recorded.frames.iter().any(|frame| frame.file.is_some()) => {
                Some(recorded.clone())
            }
            recorded => debug(at).or_else(|| recorded.cloned()),
        }
    }
}

fn add_start(profile: &mut Profile, start: Start, is_first: bool) {
    profile.versions.add_start(start.unix_ns);
    if is_first {
        profile.start = start;
        return;
    }
    profile.has_other_rates |= start.rate_hz != profile.start.rate_hz;
    if start.clock != profile.start.clock {
        profile.warn(OTHER_CLOCKS.into());
    }
}
