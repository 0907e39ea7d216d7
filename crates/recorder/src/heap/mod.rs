//! Following one process's garbage collector through a recording.

mod allocations;
mod collections;
pub mod reader;

use std::rc::Rc;

use stackbraid_capture::{Trigger, Watchpoints, Write};
use stackbraid_native::Reading;
use stackbraid_process::{Process, now_ns};
use stackbraid_profile::{Event, Frame, GcPhase, HeapFigures, HeapReading};
use stackbraid_snapshot::Address;

use self::allocations::Allocations;
use self::collections::Collections;
use crate::output::Out;
use crate::program::Program;
use crate::target::Shared;
use crate::wall::Sighting;

/// The figures are read often at first, for the sake of short programs, and then once a second.
const READ_EVERY_NS: std::ops::Range<u64> = 20_000_000..1_000_000_000;
/// A fork is found within this time. Later, its id may be a new one's.
const FORKS_FOUND_NS: u64 = 5_000_000_000;
const POLLING: &str =
    "collections are found by polling, so they have no pauses and single ones may merge";

/// The watchpoints of a process, which its forks inherit and share.
pub struct Watches {
    pub writes: Watchpoints,
    _cause: Option<Trigger>,
}

pub struct HeapWatch {
    process: Process,
    key: u32,
    collections: Collections,
    watches: Option<Rc<std::cell::RefCell<Watches>>>,
    allocations: Option<Allocations>,
    began_ns: u64,
    /// The processes that were there by then. ptrace may find one of them only later.
    earlier_family: Vec<Process>,
    /// The runtime started within the recording, so its earlier collections belong there too.
    owes_earlier: bool,
    next_reading_ns: u64,
}

impl HeapWatch {
    /// Fails with a warning; profiling goes on without the collector's figures.
    pub fn start(
        process: Process,
        key: u32,
        program: &Program,
        is_new: bool,
        shared: &mut Shared,
    ) -> Option<Self> {
        let places = program.collector()?.collector_places(&program.code).inspect_err(|reason| {
            if process.is_alive() {
                shared.loader.warn(format!("there are no GC figures: {reason}"));
            }
        });
        let places = places.ok()?;
        let writes = Watchpoints::open(process, &shared.settings, &[places.state, places.reason])
            .inspect_err(|error| {
                shared
                    .loader
                    .warn(format!("there are no hardware watchpoints ({error}): {POLLING}"))
            });
        let watches = writes.ok().map(|writes| Watches {
            writes,
            _cause: shared.sampler.trigger(process, places.count, true).ok(),
        });
        let collections = Collections::start(program, places, key, watches.is_some())?;
        Some(Self {
            owes_earlier: is_new,
            earlier_family: process.family(),
            ..Self::new(process, key, collections, watches.map(|watches| Rc::new(watches.into())))
        })
    }

    fn new(
        process: Process,
        key: u32,
        collections: Collections,
        watches: Option<Rc<std::cell::RefCell<Watches>>>,
    ) -> Self {
        Self {
            process,
            key,
            collections,
            watches,
            allocations: None,
            began_ns: now_ns(),
            earlier_family: Vec::new(),
            owes_earlier: false,
            next_reading_ns: 0,
        }
    }

    /// That of a fork which was found at this time; `None` if it came too early to inherit anything.
    pub fn forked(
        &self,
        child: Process,
        key: u32,
        program: &Program,
        time_ns: u64,
    ) -> Option<Self> {
        let is_early = time_ns <= self.began_ns
            || time_ns < self.began_ns + FORKS_FOUND_NS && self.earlier_family.contains(&child);
        let collections = self.collections.forked(program, key).filter(|_| !is_early)?;
        Some(Self::new(child, key, collections, self.watches.clone()))
    }

    /// Appends the writes that wait, which may be a relative's, and says whether any were lost.
    pub fn collect(&self, writes: &mut Vec<Write>) -> bool {
        self.watches.as_ref().is_some_and(|watches| watches.borrow_mut().writes.collect(writes))
    }

    fn write_earlier(&mut self, program: &Program, out: &mut Out<'_>) {
        if std::mem::take(&mut self.owes_earlier) {
            self.collections.write_earlier(program, self.began_ns, out);
        }
    }

    pub fn written(
        &mut self,
        write: &Write,
        program: &Program,
        shared: &mut Shared,
        out: &mut Out<'_>,
    ) {
        self.write_earlier(program, out);
        if !self.collections.written(write, program, out) {
            self.stop_watching(
                "a write to the collector's state could not be decoded",
                shared,
                out,
            );
        }
    }

    pub fn stop_watching(&mut self, reason: &str, shared: &mut Shared, out: &mut Out<'_>) {
        if self.collections.is_watched() {
            shared.loader.warn(format!("{reason}: from here on, {POLLING}"));
            self.collections.stop_watching(now_ns(), out);
            self.watches = None;
        }
    }

    /// Makes a timer sample's phase the one that the runtime's own clock gives that moment.
    pub fn correct(&self, reading: &mut Reading, pc: Address) {
        reading.gc = self.collections.phase_at(pc, reading.gc);
    }

    /// Takes the stack of a timer sample.
    pub fn sampled(&mut self, reading: &Reading, stack: &[Rc<Frame>]) {
        // Later steps of a collection run wherever the program next allocates.
        if let Some(count) = reading.collections.filter(|_| reading.gc == Some(GcPhase::Marking)) {
            self.collections.seen_in(count, stack);
        }
    }

    /// Takes the stack that wrote to a watched word.
    pub fn triggered(&mut self, at: Address, time_ns: u64, reading: &Reading, sighting: Sighting) {
        match reading.collections.filter(|_| at == self.collections.places.count) {
            Some(count) => self.collections.seen_in(count, &sighting.stack),
            None => self.sampled(reading, &sighting.stack),
        }
        if let Some(allocations) = &mut self.allocations {
            allocations.drawn(at, time_ns, reading.gc.is_none().then_some(sighting));
        }
    }

    fn read(&mut self, program: &Program, wants_allocations: bool, out: &mut Out<'_>) {
        let Ok(figures) = program.heap_figures() else { return };
        match &mut self.allocations {
            Some(allocations) => allocations.settle(&figures, out),
            none => {
                *none = wants_allocations
                    .then(|| Allocations::new(self.collections.places.heaps.clone(), &figures))
            }
        }
        let figures = HeapFigures { resident_bytes: self.process.resident_bytes(), ..figures };
        out.event(Event::Heap(HeapReading {
            process: self.key,
            time_ns: now_ns() - out.start_ns,
            figures,
        }));
    }

    /// What is done in each round. Returns when the next is due at the latest.
    pub fn upkeep(&mut self, program: &Program, shared: &mut Shared, out: &mut Out<'_>) -> u64 {
        let now = now_ns();
        self.write_earlier(program, out);
        self.collections.poll(program, now, out);
        if now >= self.next_reading_ns {
            self.read(program, shared.allocations, out);
            // Objects are counted only up to the last reading before the process exits.
            let rest_ns = (now - self.began_ns) / if shared.allocations { 16 } else { 1 };
            self.next_reading_ns = now + rest_ns.clamp(READ_EVERY_NS.start, READ_EVERY_NS.end);
        }
        self.allocations
            .as_mut()
            .map_or(u64::MAX, |allocations| allocations.rotate(self.process, now, shared))
    }

    pub fn finish(mut self, time_ns: u64, program: &Program, out: &mut Out<'_>) {
        self.collections.poll(program, time_ns, out);
        self.collections.stop_watching(time_ns, out);
        self.read(program, false, out);
    }
}
