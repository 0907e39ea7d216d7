//! Following one process's garbage collector through a recording.

mod allocations;
mod collections;
pub mod reader;
mod watches;

use std::collections::BTreeSet;
use std::rc::Rc;

use stackbraid_capture::Write;
use stackbraid_process::{Process, now_ns};
use stackbraid_profile::{Event, Frame, GcPhase, HeapFigures, HeapReading};
use stackbraid_runtime::Reading;
use stackbraid_snapshot::{Address, Tid};

use self::allocations::Allocations;
use self::collections::Collections;
use self::watches::Watches;
use crate::output::Out;
use crate::program::Program;
use crate::target::Shared;
use crate::wall::Sighting;

/// The figures are read often at first, for the sake of short programs, and then once a second.
const READ_EVERY_NS: std::ops::Range<u64> = 20_000_000..1_000_000_000;
/// A round spends no longer than this on the watchpoints of one process's new threads.
const WATCHING_NS: u64 = 2_000_000;
const POLLING: &str =
    "collections are found by polling, so they have no pauses and single ones may merge";

pub struct HeapWatch {
    process: Process,
    key: u32,
    collections: Collections,
    /// `None` while we poll.
    watches: Option<Watches>,
    allocations: Option<Allocations>,
    began_ns: u64,
    /// Until its earlier collections are written: whether the runtime started within the recording.
    owes_earlier: Option<bool>,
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
        let places = program.collector()?.fields_to_watch(&program.code).inspect_err(|reason| {
            if process.is_alive() {
                shared.loader.warn(format!("there are no GC figures: {reason}"));
            }
        });
        let places = places.ok()?;
        let (mut watches, threads) = (Watches::default(), process.threads().into_iter().collect());
        let watched = watches.follow(&threads, &places, u64::MAX, shared);
        let mut collections = Collections::start(program, places, key)?;
        if let Err(error) = &watched {
            shared.loader.warn(format!("there are no hardware watchpoints ({error}): {POLLING}"));
            collections.only_poll();
        }
        Some(Self::new(process, key, collections, watched.ok().and(Some(watches)), is_new))
    }

    fn new(
        process: Process,
        key: u32,
        collections: Collections,
        watches: Option<Watches>,
        is_new: bool,
    ) -> Self {
        Self {
            process,
            key,
            collections,
            watches,
            allocations: None,
            began_ns: now_ns(),
            owes_earlier: Some(is_new),
            next_reading_ns: 0,
        }
    }

    /// That of a fork. It gets its watchpoints at the round's end, by when most have called `exec`.
    pub fn forked(&self, child: Process, key: u32, program: &Program) -> Option<Self> {
        let mut collections = self.collections.forked(program, key)?;
        if self.watches.is_none() {
            collections.only_poll();
        }
        let watches = self.watches.as_ref().map(|_| Watches::default());
        Some(Self::new(child, key, collections, watches, false))
    }

    fn write_earlier(&mut self, program: &Program, out: &mut Out<'_>) {
        if let Some(since_start) = self.owes_earlier.take() {
            self.collections.write_earlier(program, since_start, out);
        }
    }

    /// Goes on after writes were lost.
    pub fn restart(&mut self, program: &Program, out: &mut Out<'_>) {
        self.write_earlier(program, out);
        self.collections.restart(program, out);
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
    pub fn upkeep(
        &mut self,
        threads: &BTreeSet<Tid>,
        program: &Program,
        shared: &mut Shared,
        out: &mut Out<'_>,
    ) -> u64 {
        let now = now_ns();
        self.write_earlier(program, out);
        if let Some(watches) = &mut self.watches
            && let Err(error) =
                watches.follow(threads, &self.collections.places, now + WATCHING_NS, shared)
        {
            self.stop_watching(
                &format!("a thread got no hardware watchpoints ({error})"),
                shared,
                out,
            );
        }
        self.collections.poll(program, out);
        if now >= self.next_reading_ns {
            self.read(program, shared.allocations, out);
            // Objects are counted only up to the last reading before the process exits.
            let rest_ns = (now - self.began_ns) / if shared.allocations { 16 } else { 1 };
            self.next_reading_ns = now + rest_ns.clamp(READ_EVERY_NS.start, READ_EVERY_NS.end);
        }
        self.allocations
            .as_mut()
            .map_or(u64::MAX, |allocations| allocations.rotate(threads, now, shared))
    }

    pub fn finish(mut self, time_ns: u64, program: &Program, out: &mut Out<'_>) {
        self.write_earlier(program, out);
        self.collections.poll(program, out);
        self.collections.stop_watching(time_ns, out);
        self.collections.poll(program, out);
        self.read(program, false, out);
    }
}
