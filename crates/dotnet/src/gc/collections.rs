//! One process's collections, each with the pause that the collector itself measured.
//!
//! The collector keeps a record of only the last collection of each kind, which polling reads.
//! Watchpoints see each blocking one, as `gc_heap::do_post_gc` writes its record: first the index,
//! then the total of pauses, and then the generation.

use std::collections::VecDeque;

use stackbraid_arch::Interpreter;
use stackbraid_profile::{Collection, Kind as FrameKind, SourceFrame};
use stackbraid_runtime::{CollectionLog, Now, Sampled, Unsupported, Watched};
use stackbraid_snapshot::{Address, Memory, Registers, WORD};
use stackbraid_unwind::Code;

use super::accessors::Accessors;
use super::ledger::Ledger;
use super::records::{GENERATION, INDEX, Kind, OLDEST_GENERATION, Record, collection};

const READ_EVERY_NS: u64 = 5_000_000;
/// `total_suspended_time` counts microseconds.
const MICROSECOND_NS: u64 = 1000;
const MAX_CAUSES: usize = 1000;

/// The fields that are watched, each with its length.
#[derive(Clone, Copy)]
struct Fields {
    ephemeral_index: (Address, u64),
    ephemeral_generation: (Address, u64),
    full_index: (Address, u64),
}

/// How far the record of a blocking collection has been written.
#[derive(Clone, Copy)]
enum Writing {
    Nothing,
    Full { index: u64 },
    Ephemeral { index: u64 },
    EphemeralPause { index: u64, pause_ns: u64, end_ns: u64 },
}

/// The collector's records as they were read at one time.
struct Polled {
    time_ns: u64,
    /// All blocking collections up to this one have ended.
    last_ended: u64,
    ended: Vec<Collection>,
    background: [u64; 2],
}

pub struct Collections {
    /// `None` in a fork, where .NET does nothing but `exec`.
    collector: Option<(Accessors, Fields)>,
    ledger: Ledger,
    writing: Writing,
    /// `total_suspended_time`, as the last write left it.
    total: u64,
    /// It waits for the writes that came before it, which tell the time better.
    polled: Option<Polled>,
    next_reading_ns: u64,
    /// Samples of threads that collected what they had set off, the latest first.
    causes: VecDeque<(u64, SourceFrame)>,
}

impl Collections {
    pub fn new(accessors: Accessors, memory: &dyn Memory) -> Result<Self, Unsupported> {
        Record::read(&accessors, &mut Interpreter::new(memory, Address::NULL), Kind::Any)?;
        let find = |kind, offset| {
            Record::find_field(&accessors, memory, kind, offset).ok_or(Unsupported::CollectorState)
        };
        let fields = Fields {
            ephemeral_index: find(Kind::Ephemeral, INDEX)?,
            ephemeral_generation: find(Kind::Ephemeral, GENERATION)?,
            full_index: find(Kind::FullBlocking, INDEX)?,
        };
        Ok(Self::of(Some((accessors, fields))))
    }

    fn of(collector: Option<(Accessors, Fields)>) -> Self {
        let (ledger, total, polled, next_reading_ns, causes) = Default::default();
        Self {
            collector,
            ledger,
            writing: Writing::Nothing,
            total,
            polled,
            next_reading_ns,
            causes,
        }
    }

    fn read(&self, memory: &dyn Memory, time_ns: u64) -> Option<Polled> {
        let (accessors, _) = self.collector.as_ref()?;
        let progress = |interpreter: &mut Interpreter<'_>| {
            accessors.count(interpreter).zip(accessors.is_in_progress(interpreter))
        };
        let interpreter = &mut Interpreter::new(memory, Address::NULL);
        let (count, is_in_progress) = progress(interpreter)?;
        if count == self.ledger.closed && !self.ledger.waits_for_background() {
            return None;
        }
        let [ephemeral, full, background] = [Kind::Ephemeral, Kind::FullBlocking, Kind::Background]
            .map(|kind| Record::read(accessors, interpreter, kind).ok());
        let (background, other) = (background?, Record::other_background(accessors, interpreter)?);
        if progress(&mut Interpreter::new(memory, Address::NULL))? != (count, is_in_progress) {
            return None;
        }
        // The record of the collection that is under way may be half written.
        let last_ended = count.saturating_sub(is_in_progress.into());
        let indices = [background.word(INDEX), other.word(INDEX)];
        let mut records = vec![ephemeral?, full?];
        records.retain(|record| record.word(INDEX) <= last_ended);
        if !is_in_progress {
            records.extend((indices[1] < indices[0]).then_some(other));
            records.push(background);
        }
        let ended = records.iter().map(|record| record.collection(time_ns)).collect();
        Some(Polled { time_ns, last_ended, ended, background: indices })
    }

    fn enter_polled(&mut self) {
        let Some(polled) = self.polled.take() else { return };
        polled.background.into_iter().for_each(|index| self.ledger.begun_in_background(index));
        polled.ended.into_iter().for_each(|collection| self.ledger.ended(collection));
        self.ledger.close(polled.last_ended, polled.time_ns);
    }

    fn ended(&mut self, index: u64, generation: u32, pause_ns: u64, end_ns: u64) -> Writing {
        let collection = collection(index, generation, &[pause_ns], end_ns);
        let sample =
            self.causes.iter().find(|(time_ns, _)| (collection.start_ns..end_ns).contains(time_ns));
        self.ledger
            .ended(Collection { cause: sample.map(|(_, frame)| frame.clone()), ..collection });
        Writing::Nothing
    }
}

impl CollectionLog for Collections {
    fn watched(&self) -> Watched {
        let words = self.collector.map(|(accessors, fields)| {
            vec![
                (accessors.suspended_time, WORD),
                fields.ephemeral_index,
                fields.ephemeral_generation,
                fields.full_index,
            ]
        });
        Watched { words: words.unwrap_or_default(), ..Watched::default() }
    }

    fn begin(&mut self, code: &Code, is_new: bool, _: Now<'_>) -> Option<()> {
        let (accessors, _) = self.collector?;
        let count = accessors.count(&mut Interpreter::new(code.memory(), Address::NULL))?;
        self.ledger.closed = if is_new { 0 } else { count };
        self.total = code.memory().word(accessors.suspended_time)?;
        Some(())
    }

    fn forked(&self, _: &Code, _: Now<'_>) -> Box<dyn CollectionLog> {
        Box::new(Self::of(None))
    }

    fn written(&mut self, code: &Code, at: Address, registers: &Registers, time_ns: u64) -> bool {
        let Some((accessors, fields)) = self.collector else { return true };
        let before = if at == accessors.suspended_time { self.total } else { 0 };
        let Some(value) = code.replay_write(registers, at, before) else { return false };
        self.writing = if at == accessors.suspended_time {
            // Only an addition tells the pause whatever writes were missed before it.
            let other = code.replay_write(registers, at, before.wrapping_add(1));
            let is_addition = other == Some(value.wrapping_add(1));
            let follows = |index| is_addition || index == self.ledger.newest() + 1;
            let pause_ns = value.wrapping_sub(before).saturating_mul(MICROSECOND_NS);
            self.total = value;
            match self.writing {
                Writing::Full { index } if follows(index) => {
                    self.ended(index, OLDEST_GENERATION, pause_ns, time_ns)
                }
                Writing::Ephemeral { index } if follows(index) => {
                    Writing::EphemeralPause { index, pause_ns, end_ns: time_ns }
                }
                _ => Writing::Nothing,
            }
        } else if at == fields.ephemeral_index.0 {
            Writing::Ephemeral { index: value }
        } else if at == fields.full_index.0 {
            Writing::Full { index: value }
        } else if let Writing::EphemeralPause { index, pause_ns, end_ns } = self.writing {
            self.ended(index, (value as u8).into(), pause_ns, end_ns)
        } else {
            Writing::Nothing
        };
        true
    }

    fn restart(&mut self, _: &Code, _: Now<'_>) {
        self.writing = Writing::Nothing;
    }

    fn stop_watching(&mut self, _: u64) -> bool {
        self.collector.is_some()
    }

    fn sampled(&mut self, Sampled { time_ns, stack, phase, .. }: Sampled<'_>) {
        if phase.is_some()
            && let Some(frame) =
                stack.iter().rfind(|frame| frame.kind == FrameKind::Dotnet && frame.file.is_some())
        {
            self.causes.truncate(MAX_CAUSES);
            self.causes.push_front((time_ns, SourceFrame::from(&**frame)));
        }
    }

    fn poll(&mut self, code: &Code, now: Now<'_>) {
        self.enter_polled();
        let now_ns = now();
        if now_ns >= self.next_reading_ns {
            self.next_reading_ns = now_ns + READ_EVERY_NS;
            self.polled = self.read(code.memory(), now_ns);
        }
    }

    fn finish(&mut self, code: &Code, time_ns: u64, _: Now<'_>) {
        self.enter_polled();
        self.polled = self.read(code.memory(), time_ns);
        self.enter_polled();
        for index in self.ledger.close_all(time_ns) {
            self.ledger.ready.push(collection(index, OLDEST_GENERATION, &[], time_ns));
        }
    }

    fn take_collections(&mut self) -> Vec<Collection> {
        std::mem::take(&mut self.ledger.ready)
    }
}
