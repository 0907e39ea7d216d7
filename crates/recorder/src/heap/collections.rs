//! One process's collections: from watchpoints where they can be had, and else by polling.

use std::collections::BTreeMap;

use stackbraid_capture::Write;
use stackbraid_native::{CollectorLog, CollectorPlaces};
use stackbraid_profile::{Collection, Event, Frame, GcPhase, Kind, SourceFrame};
use stackbraid_snapshot::Address;

use crate::output::Out;
use crate::program::Program;

/// A cause waits for its collection to end, but not for more than this many others.
const MAX_CAUSES: usize = 1000;
/// A count that has grown by more than this is of memory that the collector has given up.
const MAX_MERGED: u64 = 100_000;

pub struct Collections {
    pub places: CollectorPlaces,
    process_key: u32,
    /// `None` while we poll.
    log: Option<Box<dyn CollectorLog>>,
    /// Writes from before this time are already in `values`.
    since_ns: u64,
    /// The watched state and reason, as the last write left them.
    values: [u64; 2],
    /// The last collection that has been written.
    count: u64,
    /// The runtime has shut down and freed its collector.
    is_gone: bool,
    causes: BTreeMap<u64, SourceFrame>,
    /// Behind each instruction that writes the state, the phase that the runtime counts it to.
    trap_phases: BTreeMap<Address, Option<GcPhase>>,
}

impl Collections {
    /// `is_watched` says that writes will be reported from now on.
    pub fn start(
        program: &Program,
        places: CollectorPlaces,
        process_key: u32,
        is_watched: bool,
    ) -> Option<Self> {
        let word = |at| program.code.memory().word(at);
        let (values, count) =
            ([word(places.state.0)?, word(places.reason.0)?], word(places.count)?);
        let log = program.collector()?.collector_log(count, values[0]);
        let since_ns = stackbraid_process::now_ns();
        Some(Self {
            places,
            process_key,
            log: is_watched.then_some(log),
            since_ns,
            values,
            count,
            is_gone: false,
            causes: BTreeMap::new(),
            trap_phases: BTreeMap::new(),
        })
    }

    /// A fork has its parent's collector, as that was at the fork.
    pub fn forked(&self, program: &Program, process_key: u32) -> Option<Self> {
        let count = self.log.as_ref().map_or(self.count, |log| log.count());
        let log =
            self.log.as_ref().and(Some(program.collector()?.collector_log(count, self.values[0])));
        Some(Self {
            places: self.places.clone(),
            process_key,
            log,
            count,
            causes: BTreeMap::new(),
            trap_phases: BTreeMap::new(),
            ..*self
        })
    }

    pub fn is_watched(&self) -> bool {
        self.log.is_some()
    }

    /// Returns whether the write could be understood.
    pub fn written(&mut self, write: &Write, program: &Program, out: &mut Out<'_>) -> bool {
        let Some(log) = self.log.as_mut().filter(|_| write.time_ns >= self.since_ns) else {
            return true;
        };
        if !program
            .code
            .object_at(write.registers.pc())
            .is_some_and(|writer| writer.is(&self.places.library))
        {
            // This is the allocator at work, on memory that was the collector's.
            self.stop_watching(write.time_ns, out);
            self.is_gone = true;
            return true;
        }
        let index = usize::from(write.at == self.places.reason.0);
        let Some(value) = program.code.replay_write(&write.registers, write.at, self.values[index])
        else {
            return false;
        };
        self.values[index] = value;
        if index == 0 {
            self.trap_phases.insert(write.registers.pc(), log.state_written(value, write.time_ns));
        } else {
            log.reason_written(value);
        }
        for collection in log.take_finished() {
            self.write(collection, out);
        }
        true
    }

    /// The phase of a sample whose own state says `seen`. A watchpoint's trap takes some 15 µs,
    /// and a sample that falls in it sees the state as it is afterwards.
    pub fn phase_at(&self, pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        self.trap_phases.get(&pc).map_or(seen, |&counted| counted.map(|at| seen.unwrap_or(at)))
    }

    /// Notes a stack that was seen while this collection was being started.
    pub fn seen_in(&mut self, count: u64, stack: &[std::rc::Rc<Frame>]) {
        let is_own_code = |frame: &&std::rc::Rc<Frame>| {
            frame.kind == Kind::Ruby
                && !frame.file.as_deref().is_some_and(|file| file.starts_with("<internal:"))
        };
        if let Some(frame) =
            stack.iter().rfind(is_own_code).filter(|_| self.causes.len() < MAX_CAUSES)
        {
            let cause = || SourceFrame {
                name: Some(frame.name.to_string()),
                file: frame.file.as_deref().map(str::to_owned),
                line: frame.line,
            };
            self.causes.entry(count).or_insert_with(cause);
        }
    }

    fn write(&mut self, collection: Collection, out: &mut Out<'_>) {
        let (cause, start_ns) = (
            self.causes.remove(&collection.count),
            collection.start_ns.saturating_sub(out.start_ns),
        );
        self.causes.retain(|&count, _| count > collection.count);
        self.count = collection.count;
        out.event(Event::Collection(Collection {
            process: self.process_key,
            cause,
            start_ns,
            ..collection
        }));
    }

    /// Without watchpoints, writes one entry for all the collections since the last look.
    pub fn poll(&mut self, program: &Program, now_ns: u64, out: &mut Out<'_>) {
        let word = |at| program.code.memory().word(at);
        if self.log.is_none()
            && !self.is_gone
            && let Some((count, reason)) = word(self.places.count).zip(word(self.places.reason.0))
        {
            self.write_merged(program, self.count..count, reason, now_ns, out);
        }
    }

    /// Writes one entry for the collections of a runtime's first moments, before it could be watched.
    pub fn write_earlier(&mut self, program: &Program, now_ns: u64, out: &mut Out<'_>) {
        self.write_merged(program, 0..self.count, self.values[1], now_ns, out);
    }

    fn write_merged(
        &mut self,
        program: &Program,
        counts: std::ops::Range<u64>,
        reason: u64,
        start_ns: u64,
        out: &mut Out<'_>,
    ) {
        let collections = counts.end.saturating_sub(counts.start);
        if let Some(collector) =
            program.collector().filter(|_| (1..MAX_MERGED).contains(&collections))
        {
            let (major, reason) = collector.describe_collection(reason);
            self.write(
                Collection {
                    count: counts.end,
                    start_ns,
                    major,
                    reason,
                    collections,
                    ..Collection::default()
                },
                out,
            );
        }
    }

    /// Writes the collection that is under way, and goes on by polling.
    pub fn stop_watching(&mut self, time_ns: u64, out: &mut Out<'_>) {
        if let Some(mut log) = self.log.take() {
            log.finish(time_ns);
            log.take_finished().into_iter().for_each(|collection| self.write(collection, out));
        }
    }
}
