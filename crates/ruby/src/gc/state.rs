//! The little of the garbage collector's state that every sample carries.

use std::ops::Range;

use stackbraid_arch::Stop;
use stackbraid_profile::GcPhase;
use stackbraid_snapshot::links::Lifetimes;
use stackbraid_snapshot::plan::MAX_READ_LENGTH;
use stackbraid_snapshot::{Address, CapturePlan, Fields, Frozen, Memory, WORD};
use stackbraid_unwind::Object;

use super::lifetime::{Epoch, Moment};
use crate::accessors::{self, Accessors};
use crate::layout::{Feature, GcFlags, Layout};
use crate::object::Objects;

/// Where the collector keeps its flags and its count.
#[derive(Debug, Clone, Copy)]
pub struct Collector {
    pub flags: Address,
    pub count: Address,
    /// Where it counts its major collections, once that has been found.
    pub major_count: Option<Address>,
    pub bits: GcFlags,
    /// Where each Ractor has a collector: the variable that is cleared when a second one starts.
    /// Any of them may then free what all share, without this one counting that.
    pub sole_ractor: Option<Address>,
    /// Why the last collection ran.
    pub reason: Option<Address>,
    /// Its time in nanoseconds: one total, or from Ruby 3.3 those of marking and of sweeping.
    pub clocks: [Option<Address>; 2],
}

/// What the collector has counted by one instant.
#[derive(Debug, Clone, Copy)]
pub struct Counts {
    pub flags: Flags,
    pub count: u64,
    pub reason: u32,
    pub clock_ns: u64,
}

/// The collector's mode and two of its flags, in the same bits for every release.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flags(pub(super) u8);

impl Flags {
    pub(super) const DURING_GC: u8 = 1 << 5;
    const DURING_COMPACTING: u8 = 1 << 6;
    const MODE: u8 = 3;
    const MARKING: u8 = 1;
    /// Set in the modes of marking and of compacting. A collection is counted just before it has a
    /// mode, so the whole of a pause counts too.
    const BUSY: u8 = Self::MARKING | Self::DURING_COMPACTING | Self::DURING_GC;

    pub fn of(word: u64, bits: GcFlags) -> Self {
        let flag = |theirs: u64, ours: u8| if word & theirs != 0 { ours } else { 0 };
        let during_gc = flag(bits.during_gc.into(), Self::DURING_GC);
        Self(
            word as u8 & Self::MODE
                | during_gc
                | flag(bits.during_compacting, Self::DURING_COMPACTING),
        )
    }

    /// The mode alone does not say this: it stays set while Ruby runs between two steps.
    pub fn is_collecting(self) -> bool {
        self.0 & Self::DURING_GC != 0
    }

    pub fn is_marking(self) -> bool {
        self.0 & Self::MODE == Self::MARKING
    }

    /// No collection is under way, not even between two steps.
    pub fn is_idle(self) -> bool {
        self.0 & Self::MODE == 0
    }

    fn is_compacting(self) -> bool {
        self.0 & Self::DURING_COMPACTING != 0
    }

    pub fn phase(self) -> Option<GcPhase> {
        self.is_collecting().then(|| match self.0 & Self::MODE {
            ..=Self::MARKING => GcPhase::Marking,
            _ if self.is_compacting() => GcPhase::Compacting,
            _ => GcPhase::Sweeping,
        })
    }
}

/// The collector at one instant.
#[derive(Debug, Clone, Copy)]
pub struct CollectorState {
    pub flags: Flags,
    pub count: u64,
    majors: Option<u64>,
}

impl CollectorState {
    /// A collection that is still marking has freed and moved nothing.
    pub fn epoch(self) -> Epoch {
        match self.flags.0 & Flags::MODE {
            Flags::MARKING => {
                Epoch { collections: self.count.saturating_sub(1), is_done_compacting: true }
            }
            _ => Epoch { collections: self.count, is_done_compacting: !self.flags.is_compacting() },
        }
    }

    pub fn moment(self) -> Moment {
        let is_busy = self.flags.0 & Flags::BUSY != 0;
        Moment { epoch: self.epoch(), majors: self.majors, is_busy }
    }
}

impl Collector {
    /// Finds the two fields as the last things that `rb_during_gc` and `rb_gc_count` read. Fails
    /// for a collector that works otherwise.
    pub fn find(objects: Objects<'_>, library: &Object, vm: Address) -> Option<Self> {
        let (Objects { memory, layout }, bits) = (objects, objects.layout.gc_flags);
        if !layout.has(Feature::Collector) {
            return None;
        }
        let (loads, result) = accessors::trace(memory, library, "rb_gc_count");
        let mut sole_ractor = None;
        if layout.collects_by_ractor {
            let (main, field) =
                (memory.word(vm + layout.vm_main_ractor)?, vm + layout.vm_main_ractor);
            sole_ractor =
                Some(loads.iter().find(|load| load.value == main && load.at != field)?.at);
        }
        let count = loads.last().filter(|load| Some(load.value) == result)?.at;
        let flags = accessors::trace(memory, library, "rb_during_gc").0.last()?.at;
        let mut accessors = Accessors::new(memory, library, Address::NULL, &[]);
        let mut says_collecting = |byte: u8| {
            accessors.interpreter.poke(flags, &[byte]).ok()?;
            let Ok(Stop::Returned(answer)) = accessors.call("rb_during_gc", &[])? else {
                return None;
            };
            Some(answer as u8 != 0)
        };
        (says_collecting(bits.during_gc)? && !says_collecting(!bits.during_gc)?).then_some(Self {
            flags,
            count,
            major_count: None,
            reason: None,
            clocks: [None; 2],
            bits,
            sole_ractor,
        })
    }

    /// Whether other collectors have begun to run beside it.
    pub fn has_rivals(self, word: impl Fn(Address) -> Option<u64>) -> bool {
        self.sole_ractor.and_then(word) == Some(0)
    }

    /// The ranges that hold all its words, with the flags first. The counts lie close together.
    fn ranges(self) -> Vec<Range<Address>> {
        let others = [self.major_count, self.reason, self.sole_ractor]
            .into_iter()
            .chain(self.clocks)
            .flatten();
        let mut words: Vec<_> = others.chain([self.count]).collect();
        words.sort_unstable();
        let mut ranges = vec![self.flags..self.flags + WORD];
        for at in words {
            let start = Address(at.0 / WORD * WORD);
            match ranges[1..].last_mut() {
                Some(last) if start.above(last.start) < MAX_READ_LENGTH => last.end = start + WORD,
                _ => ranges.push(start..start + WORD),
            }
        }
        ranges
    }

    pub fn add_to(self, plan: &mut CapturePlan) {
        for Range { start, end } in self.ranges() {
            plan.read_at(start, end.above(start));
        }
    }

    /// What [`Lifetime`](super::Lifetime) says, for the code that copies objects.
    pub fn lifetimes(self, layout: &Layout) -> Lifetimes {
        Lifetimes {
            young_count: self.count,
            old_count: self.major_count.unwrap_or(self.count),
            old_flags: layout.old_flags,
            state: self.flags,
            busy_bits: u64::from(Flags::MARKING | self.bits.during_gc)
                | self.bits.during_compacting,
            phase_bits: u64::from(Flags::MODE) | self.bits.during_compacting,
        }
    }

    pub fn frozen(self, memory: &Frozen) -> Option<CollectorState> {
        let (flags, count) =
            (Flags::of(memory.word(self.flags)?, self.bits), memory.word(self.count)?);
        let majors = self.major_count.and_then(|at| memory.word(at));
        Some(CollectorState { flags, count, majors })
    }

    /// Copies its words as a sample does.
    pub fn copy(self, memory: &dyn Memory) -> Option<Frozen> {
        let mut frozen = Frozen::default();
        for Range { start, end } in self.ranges() {
            frozen.insert(start, &memory.bytes(start, end.above(start))?);
        }
        Some(frozen)
    }

    pub fn live(self, memory: &dyn Memory) -> Option<CollectorState> {
        self.frozen(&self.copy(memory)?)
    }

    pub fn counts(self, memory: &Frozen) -> Option<Counts> {
        let CollectorState { flags, count, .. } = self.frozen(memory)?;
        let clocks = self.clocks.into_iter().flatten().filter_map(|at| memory.word(at));
        let reason = memory.slice(self.reason?, 4)?.u32_at(0)?;
        Some(Counts { flags, count, reason, clock_ns: clocks.fold(0, u64::wrapping_add) })
    }
}
