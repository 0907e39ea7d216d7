//! One process's collections, from the writes to its collector's flags and reason, or else from
//! its counts.
//!
//! Writes may be missed. So each round reads the collector's own count, and a collection is given
//! out only once that has confirmed its number.

use std::collections::BTreeMap;
use std::ops::Range;

use stackbraid_arch::kernel::STORE_END_AFTER_TRAP;
use stackbraid_profile::{Collection, GcPhase, Kind, SourceFrame};
use stackbraid_runtime::{CollectionLog, Now, Sampled, Watched};
use stackbraid_snapshot::{Address, Registers};
use stackbraid_unwind::Code;

use super::counted::{Counted, MAX_MERGED};
use super::fields::CollectorFields;
use super::pauses::{Pauses, describe};
use super::state::{Counts, Flags};
use crate::layout::Layout;

/// The count is read this often while it may have changed, and otherwise only in case a write was missed.
const READ_EVERY_NS: u64 = 5_000_000;
const CHECK_EVERY_NS: u64 = 100_000_000;
/// While samples bring the counts this often, we need not read them.
const SAMPLED_EVERY_NS: u64 = 20_000_000;
/// A cause waits for its collection to end, but not for more than this many others.
const MAX_CAUSES: usize = 1000;

/// The collector's words as they were read within a span of time.
struct Counters {
    during_ns: Range<u64>,
    count: u64,
    /// The flags and the reason.
    values: [u64; 2],
}

pub struct Collections {
    fields: CollectorFields,
    layout: &'static Layout,
    /// `None` while we poll.
    pauses: Option<Pauses>,
    /// Writes from before this time are already in `values`.
    since_ns: u64,
    /// The flags and the reason, as the last write left them.
    values: [u64; 2],
    /// The last collection that has been given out.
    count: u64,
    /// The last collection whose number has been confirmed.
    confirmed: u64,
    counted: Counted,
    /// The highest count that a sample has carried.
    sampled_count: u64,
    /// Those that have ended, and wait to be confirmed.
    ended: Vec<Collection>,
    ready: Vec<Collection>,
    /// As they were last read. They wait for the writes that came before that.
    counters: Option<Counters>,
    read_ns: u64,
    last_write_ns: u64,
    /// Ruby has shut down and freed its collector.
    is_gone: bool,
    causes: BTreeMap<u64, SourceFrame>,
    /// Behind each instruction that writes the flags, the phase that Ruby counts it to.
    trap_phases: BTreeMap<Address, Option<GcPhase>>,
}

impl Collections {
    pub fn new(fields: CollectorFields, layout: &'static Layout) -> Self {
        let (since_ns, values, count, confirmed, sampled_count) = Default::default();
        let (pauses, ended, ready, counters, read_ns, last_write_ns) = Default::default();
        let (is_gone, causes, trap_phases, counted) = Default::default();
        Self {
            fields,
            layout,
            pauses,
            since_ns,
            values,
            count,
            confirmed,
            counted,
            sampled_count,
            ended,
            ready,
            counters,
            read_ns,
            last_write_ns,
            is_gone,
            causes,
            trap_phases,
        }
    }

    fn read(&self, code: &Code, now: Now<'_>) -> Option<Counters> {
        let (began_ns, word) = (now(), |at| code.memory().word(at));
        let CollectorFields { collector, reason, .. } = self.fields;
        // The flags come last, so that they show a collection which begins meanwhile.
        let (count, reason, flags) =
            (word(collector.count)?, word(reason)?, word(collector.flags)?);
        Some(Counters { during_ns: began_ns..now(), count, values: [flags, reason] })
    }

    /// Goes on from these counters, with one entry for the collections that were missed before them.
    fn resume(&mut self, counters: &Counters) {
        self.give_up_unconfirmed(counters.during_ns.start);
        self.add_missed(counters);
        self.pauses = Some(Pauses::new(
            self.layout,
            counters.count,
            Flags::of(counters.values[0], self.layout.gc_flags),
        ));
        (self.values, self.confirmed) = (counters.values, counters.count);
    }

    /// Compares the counters with the writes up to their reading. `is_latest` says that no write has come since.
    fn confirm(&mut self, counters: &Counters, is_latest: bool) {
        let Some(pauses) = &mut self.pauses else { return };
        // In a pause, the count and the flags change at different moments.
        let is_between_pauses = self.last_write_ns < counters.during_ns.start
            && !Flags::of(counters.values[0], self.layout.gc_flags).is_collecting()
            && (is_latest || !pauses.is_pausing());
        if pauses.count() == counters.count {
            self.confirmed = counters.count;
            if is_between_pauses && !pauses.is_pausing() {
                self.values = counters.values;
                pauses.state_written(counters.values[0], counters.during_ns.end);
            }
            self.add_confirmed();
        } else if is_between_pauses && counters.count >= self.confirmed {
            self.resume(counters);
        }
    }

    fn add_confirmed(&mut self) {
        for collection in std::mem::take(&mut self.ended) {
            if collection.count <= self.confirmed {
                self.add(collection);
            }
        }
    }

    /// Which collections the writes since the last confirmation were of is not known.
    fn give_up_unconfirmed(&mut self, time_ns: u64) {
        if let Some(mut pauses) = self.pauses.take() {
            if pauses.is_pausing() {
                // The pause's end was missed, so its length is not known either.
                self.confirmed = self.confirmed.min(pauses.count().saturating_sub(1));
            }
            pauses.finish(time_ns);
            self.ended.extend(pauses.take_finished());
        }
        self.add_confirmed();
    }

    fn add(&mut self, collection: Collection) {
        let cause = self.causes.remove(&collection.count);
        self.causes.retain(|&count, _| count > collection.count);
        self.count = collection.count;
        self.ready.push(Collection { cause, ..collection });
    }

    fn add_counted(&mut self, time_ns: u64, counts: Counts) {
        self.counted.seen(time_ns, counts, self.count).into_iter().for_each(|it| self.add(it));
    }

    fn read_counts(&mut self, code: &Code, now: Now<'_>) {
        let collector = self.fields.collector;
        if let Some(counts) = collector.copy(code.memory()).and_then(|it| collector.counts(&it)) {
            self.add_counted(now(), counts);
        }
    }

    fn finish_counted(&mut self) {
        self.counted.finish().into_iter().for_each(|last| self.add(last));
    }

    fn add_missed(&mut self, counters: &Counters) {
        self.add_up_to(counters.count, counters.values[1], counters.during_ns.end);
    }

    /// Adds one entry for those up to this count that have not been added.
    fn add_up_to(&mut self, count: u64, reason: u64, start_ns: u64) {
        let collections = count.saturating_sub(self.count);
        if (1..MAX_MERGED).contains(&collections) {
            let (major, reason) = describe(reason as u32);
            self.add(Collection {
                count,
                start_ns,
                major,
                reason,
                collections,
                ..Collection::default()
            });
        }
    }
}

impl CollectionLog for Collections {
    fn watched(&self) -> Watched {
        let CollectorFields { collector, reason, ref heaps, .. } = self.fields;
        Watched {
            words: vec![(reason, 4), (collector.flags, 1)],
            // It is written once, at the start of each collection.
            trigger: Some(collector.count),
            heaps: Some(heaps.clone()),
        }
    }

    fn begin(&mut self, code: &Code, is_new: bool, now: Now<'_>) -> Option<()> {
        let counters = self.read(code, now)?;
        (self.count, self.since_ns) =
            (if is_new { 0 } else { counters.count }, counters.during_ns.end);
        self.resume(&counters);
        Some(())
    }

    /// A fork has its parent's collector, as that was at the fork.
    fn forked(&self, code: &Code, now: Now<'_>) -> Box<dyn CollectionLog> {
        let count = self.pauses.as_ref().map_or(self.count, Pauses::count);
        let inherited = Counters { during_ns: 0..0, count, values: self.values };
        let counters = self.read(code, now).unwrap_or(inherited);
        let mut child = Self {
            // If we found the fork late, its parent may have gone on collecting.
            count: count.min(counters.count),
            since_ns: counters.during_ns.end,
            is_gone: self.is_gone,
            ..Self::new(self.fields.clone(), self.layout)
        };
        child.resume(&counters);
        Box::new(child)
    }

    fn written(&mut self, code: &Code, at: Address, registers: &Registers, time_ns: u64) -> bool {
        if let Some(counters) = self.counters.take_if(|counters| counters.during_ns.end < time_ns) {
            self.confirm(&counters, false);
        }
        let (Some(pauses), true) = (&mut self.pauses, time_ns >= self.since_ns) else {
            return true;
        };
        self.last_write_ns = time_ns;
        if !code.object_at(registers.pc()).is_some_and(|writer| writer.is(&self.fields.library)) {
            // This is the allocator at work, on memory that was the collector's.
            self.stop_watching(time_ns);
            self.is_gone = true;
            return true;
        }
        let index = usize::from(at == self.fields.reason);
        let Some(value) = code.replay_write(registers, at, self.values[index]) else {
            return false;
        };
        self.values[index] = value;
        if index == 0 {
            let phase = pauses.state_written(value, time_ns);
            self.trap_phases
                .extend([0, STORE_END_AFTER_TRAP].map(|on| (registers.pc() + on, phase)));
        } else {
            pauses.reason_written(value);
        }
        self.ended.extend(pauses.take_finished());
        true
    }

    fn restart(&mut self, code: &Code, now: Now<'_>) {
        if self.pauses.is_some()
            && let Some(counters) = self.read(code, now)
        {
            self.resume(&counters);
            (self.since_ns, self.counters) = (counters.during_ns.end, None);
        }
    }

    /// Ends the collection that is under way.
    fn stop_watching(&mut self, time_ns: u64) -> bool {
        let Some(mut pauses) = self.pauses.take() else { return false };
        pauses.finish(time_ns);
        self.ended.extend(pauses.take_finished());
        self.confirmed = pauses.count();
        self.add_confirmed();
        true
    }

    fn can_rest(&self) -> bool {
        self.pauses.as_ref().is_some_and(|pauses| !pauses.is_pausing())
    }

    fn watch_again(&mut self, code: &Code, now: Now<'_>) {
        self.read_counts(code, now);
        self.finish_counted();
        if let Some(counters) = self.read(code, now) {
            self.resume(&counters);
            self.since_ns = counters.during_ns.end;
        }
    }

    /// A watchpoint's trap takes some 15 µs, and a sample that falls in it sees the flags as they
    /// are afterwards.
    fn phase_at(&self, pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        self.trap_phases.get(&pc).map_or(seen, |&counted| counted.map(|at| seen.unwrap_or(at)))
    }

    fn sampled(&mut self, Sampled { time_ns, memory, stack, phase, is_trigger }: Sampled<'_>) {
        let Some(counts @ Counts { count, .. }) = self.fields.collector.counts(memory) else {
            return;
        };
        if !is_trigger {
            self.sampled_count = self.sampled_count.max(count);
        }
        // Later steps of a collection run wherever the program next allocates.
        if (is_trigger || phase == Some(GcPhase::Marking))
            && self.causes.len() < MAX_CAUSES
            && let Some(frame) = stack.iter().rfind(|frame| {
                frame.kind == Kind::Ruby
                    && !frame.file.as_deref().is_some_and(|file| file.starts_with("<internal:"))
            })
        {
            // A watchpoint may trap before the store that counts the collection.
            let count = count + u64::from(is_trigger && STORE_END_AFTER_TRAP != 0);
            self.causes.entry(count).or_insert_with(|| SourceFrame::from(&**frame));
        }
        if self.pauses.is_some() {
            self.counted.skip(time_ns, counts);
        } else if !self.is_gone {
            self.add_counted(time_ns, counts);
        }
    }

    fn poll(&mut self, code: &Code, now: Now<'_>) {
        if let Some(counters) = self.counters.take() {
            self.confirm(&counters, true);
        }
        let now_ns = now();
        if self.is_gone {
            return;
        }
        if self.pauses.is_none() && now_ns >= self.counted.last_ns() + SAMPLED_EVERY_NS {
            self.read_counts(code, now);
        } else if let Some(pauses) = &self.pauses {
            let has_news = self.last_write_ns >= self.read_ns
                || pauses.count().max(self.sampled_count) > self.confirmed;
            if now_ns >= self.read_ns + if has_news { READ_EVERY_NS } else { CHECK_EVERY_NS } {
                (self.counters, self.read_ns) = (self.read(code, now), now_ns);
            }
        }
    }

    fn finish(&mut self, code: &Code, time_ns: u64, now: Now<'_>) {
        self.poll(code, now);
        self.stop_watching(time_ns);
        if !self.is_gone {
            self.read_counts(code, now);
        }
        self.finish_counted();
        // A process that has exited can't be asked.
        if !self.is_gone {
            self.add_up_to(self.sampled_count, self.values[1], time_ns);
        }
    }

    fn take_collections(&mut self) -> Vec<Collection> {
        std::mem::take(&mut self.ready)
    }
}
