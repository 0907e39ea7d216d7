//! One process's collections: from watchpoints where they can be had, and else by polling.
//!
//! A new thread has no watchpoints until we have found it, so writes may be missed. Each round reads
//! the collector's own count, and a collection is written only once that has confirmed its number.

use std::collections::BTreeMap;

use stackbraid_capture::Write;
use stackbraid_profile::{Collection, Event, Frame, GcPhase, Kind, SourceFrame};
use stackbraid_program::Program;
use stackbraid_runtime::{CollectorFields, CollectorLog};
use stackbraid_snapshot::Address;

use crate::context::{Context, Subject};
use crate::output::Out;
use crate::system::System;

const READ_EVERY_NS: u64 = 5_000_000;
/// A cause waits for its collection to end, but not for more than this many others.
const MAX_CAUSES: usize = 1000;
/// A count that has grown by more than this is of memory that the collector has given up.
const MAX_MERGED: u64 = 100_000;

/// The collector's words as they were read within a span of time.
struct Counters {
    during_ns: std::ops::Range<u64>,
    count: u64,
    values: [u64; 2],
}

impl Counters {
    fn take(program: &Program, fields: &CollectorFields, system: &dyn System) -> Option<Self> {
        let (began_ns, word) = (system.now_ns(), |at| program.code.memory().word(at));
        // The state comes last, so that it shows a collection which begins meanwhile.
        let (count, reason, state) =
            (word(fields.count)?, word(fields.reason.0)?, word(fields.state.0)?);
        Some(Self { during_ns: began_ns..system.now_ns(), count, values: [state, reason] })
    }
}

pub struct Collections {
    pub fields: CollectorFields,
    process_key: u32,
    /// `None` while we poll.
    log: Option<Box<dyn CollectorLog>>,
    /// Writes from before this time are already in `values`.
    since_ns: u64,
    /// The watched state and reason, as the last write left them.
    values: [u64; 2],
    /// The last collection that has been written.
    count: u64,
    /// The last collection whose number has been confirmed.
    confirmed: u64,
    /// Those that have ended, and wait to be confirmed.
    ended: Vec<Collection>,
    /// As they were last read. They wait for the writes that came before that.
    counters: Option<Counters>,
    next_reading_ns: u64,
    last_write_ns: u64,
    /// The runtime has shut down and freed its collector.
    is_gone: bool,
    /// Those before `since_ns` have not been written yet.
    owes_earlier: bool,
    causes: BTreeMap<u64, SourceFrame>,
    /// Behind each instruction that writes the state, the phase that the runtime counts it to.
    trap_phases: BTreeMap<Address, Option<GcPhase>>,
}

impl Collections {
    /// Begins with the collector as it is now. `is_new` says that its earlier collections belong to
    /// the recording too.
    pub fn start(
        subject: &Subject,
        fields: CollectorFields,
        is_new: bool,
        system: &dyn System,
    ) -> Option<Self> {
        let counters = Counters::take(&subject.program, &fields, system)?;
        let count = if is_new { 0 } else { counters.count };
        Some(Self {
            count,
            ..Self::from_counters(&counters, &subject.program, fields, subject.key)?
        })
    }

    fn from_counters(
        counters: &Counters,
        program: &Program,
        fields: CollectorFields,
        process_key: u32,
    ) -> Option<Self> {
        Some(Self {
            fields,
            process_key,
            log: Some(program.collector()?.collector_log(counters.count, counters.values[0])),
            since_ns: counters.during_ns.end,
            values: counters.values,
            count: counters.count,
            confirmed: counters.count,
            ended: Vec::new(),
            counters: None,
            next_reading_ns: 0,
            last_write_ns: 0,
            is_gone: false,
            owes_earlier: true,
            causes: BTreeMap::new(),
            trap_phases: BTreeMap::new(),
        })
    }

    /// A fork has its parent's collector, as that was at the fork.
    pub fn forked(&self, child: &Subject, system: &dyn System) -> Option<Self> {
        let (program, process_key) = (&child.program, child.key);
        let count = self.log.as_ref().map_or(self.count, |log| log.count());
        let counters = match Counters::take(program, &self.fields, system) {
            Some(counters) => counters,
            None => Counters { during_ns: 0..0, count, values: self.values },
        };
        let child = Self::from_counters(&counters, program, self.fields.clone(), process_key)?;
        // If we found the fork late, its parent may have gone on collecting.
        Some(Self { count: count.min(counters.count), is_gone: self.is_gone, ..child })
    }

    /// Says that no write will be reported.
    pub fn only_poll(&mut self) {
        self.log = None;
    }

    pub fn is_watched(&self) -> bool {
        self.log.is_some()
    }

    /// Returns whether the write could be understood.
    pub fn written(&mut self, write: &Write, program: &Program, out: &mut Out<'_>) -> bool {
        self.write_earlier(program, out);
        if let Some(counters) =
            self.counters.take_if(|counters| counters.during_ns.end < write.time_ns)
        {
            self.confirm(&counters, false, program, out);
        }
        let (Some(log), true) = (&mut self.log, write.time_ns >= self.since_ns) else {
            return true;
        };
        self.last_write_ns = write.time_ns;
        if !program
            .code
            .object_at(write.registers.pc())
            .is_some_and(|writer| writer.is(&self.fields.library))
        {
            // This is the allocator at work, on memory that was the collector's.
            self.stop_watching(write.time_ns, out);
            self.is_gone = true;
            return true;
        }
        let index = usize::from(write.at == self.fields.reason.0);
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
        self.ended.extend(log.take_finished());
        true
    }

    /// Compares the counters with the writes up to their reading. `is_latest` says that no write has come since.
    fn confirm(
        &mut self,
        counters: &Counters,
        is_latest: bool,
        program: &Program,
        out: &mut Out<'_>,
    ) {
        let Some((log, collector)) = self.log.as_mut().zip(program.collector()) else { return };
        let fresh = collector.collector_log(counters.count, counters.values[0]);
        // In a pause, the count and the state change at different moments.
        let is_between_pauses = self.last_write_ns < counters.during_ns.start
            && !fresh.is_pausing()
            && (is_latest || !log.is_pausing());
        if log.count() == counters.count {
            self.confirmed = counters.count;
            if is_between_pauses && !log.is_pausing() {
                self.values = counters.values;
                log.state_written(counters.values[0], counters.during_ns.end);
            }
            self.write_confirmed(out);
        } else if is_between_pauses && counters.count >= self.confirmed {
            self.give_up_unconfirmed(counters.during_ns.start, out);
            self.write_missed(counters, program, out);
            (self.log, self.values, self.confirmed) =
                (Some(fresh), counters.values, counters.count);
        }
    }

    fn write_confirmed(&mut self, out: &mut Out<'_>) {
        for collection in std::mem::take(&mut self.ended) {
            if collection.count <= self.confirmed {
                self.write(collection, out);
            }
        }
    }

    /// Ends the log. Which collections the writes since the last confirmation were of is not known.
    fn give_up_unconfirmed(&mut self, time_ns: u64, out: &mut Out<'_>) {
        if let Some(mut log) = self.log.take() {
            if log.is_pausing() {
                // The pause's end was missed, so its length is not known either.
                self.confirmed = self.confirmed.min(log.count().saturating_sub(1));
            }
            log.finish(time_ns);
            self.ended.extend(log.take_finished());
        }
        self.write_confirmed(out);
    }

    /// Begins afresh, after writes were lost.
    pub fn restart(&mut self, program: &Program, cx: &mut Context<'_>) {
        let out = &mut cx.out;
        self.write_earlier(program, out);
        if self.is_watched()
            && let Some((counters, collector)) =
                Counters::take(program, &self.fields, &*cx.system).zip(program.collector())
        {
            self.give_up_unconfirmed(counters.during_ns.start, out);
            self.write_missed(&counters, program, out);
            self.log = Some(collector.collector_log(counters.count, counters.values[0]));
            (self.values, self.confirmed) = (counters.values, counters.count);
            (self.since_ns, self.counters) = (counters.during_ns.end, None);
        }
    }

    /// The phase of a sample whose own state says `seen`. A watchpoint's trap takes some 15 µs,
    /// and a sample that falls in it sees the state as it is afterwards.
    pub fn phase_at(&self, pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        self.trap_phases.get(&pc).map_or(seen, |&counted| counted.map(|at| seen.unwrap_or(at)))
    }

    /// Notes a stack that was seen while this collection was being started.
    pub fn caused_by(&mut self, count: u64, stack: &[std::rc::Rc<Frame>]) {
        let is_own_code = |frame: &&std::rc::Rc<Frame>| {
            frame.kind == Kind::Ruby
                && !frame.file.as_deref().is_some_and(|file| file.starts_with("<internal:"))
        };
        if self.causes.len() < MAX_CAUSES
            && let Some(frame) = stack.iter().rfind(is_own_code)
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

    /// What is done in each round, once its writes have been taken. Without watchpoints, it writes
    /// one entry for all the collections since the last.
    pub fn poll(&mut self, program: &Program, cx: &mut Context<'_>) {
        let out = &mut cx.out;
        self.write_earlier(program, out);
        if let Some(counters) = self.counters.take() {
            self.confirm(&counters, true, program, out);
        }
        let now_ns = cx.system.now_ns();
        if self.is_gone || self.is_watched() && now_ns < self.next_reading_ns {
            return;
        }
        self.next_reading_ns = now_ns + READ_EVERY_NS;
        let Some(counters) = Counters::take(program, &self.fields, &*cx.system) else { return };
        if self.is_watched() {
            self.counters = Some(counters);
        } else {
            self.write_missed(&counters, program, out);
        }
    }

    /// Writes one entry for the collections of a process's first moments, before it could be watched.
    pub fn write_earlier(&mut self, program: &Program, out: &mut Out<'_>) {
        if std::mem::take(&mut self.owes_earlier) {
            self.write_merged(
                program,
                self.count..self.confirmed,
                self.values[1],
                self.since_ns,
                out,
            );
        }
    }

    /// Writes one entry for those up to this count that have not been written.
    pub fn write_up_to(&mut self, count: u64, time_ns: u64, program: &Program, out: &mut Out<'_>) {
        if !self.is_gone {
            self.write_merged(program, self.count..count, self.values[1], time_ns, out);
        }
    }

    /// Writes one entry for those that the counters show and that have not been written.
    fn write_missed(&mut self, counters: &Counters, program: &Program, out: &mut Out<'_>) {
        let (counts, time_ns) = (self.count..counters.count, counters.during_ns.end);
        self.write_merged(program, counts, counters.values[1], time_ns, out);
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
        if (1..MAX_MERGED).contains(&collections)
            && let Some(collector) = program.collector()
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
            self.ended.extend(log.take_finished());
            self.confirmed = log.count();
            self.write_confirmed(out);
        }
    }
}
