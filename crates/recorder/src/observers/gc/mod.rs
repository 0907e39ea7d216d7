//! Following one process's garbage collector through a recording.

mod collections;
mod watches;

use stackbraid_capture::Write;
use stackbraid_profile::{Event, GcPhase, HeapReading, Stack};
use stackbraid_runtime::Reading;
use stackbraid_snapshot::Address;

use self::collections::Collections;
use self::watches::Watches;
use super::allocations::Allocations;
use crate::context::{Context, Probes, Subject, ThreadStack};

/// The figures are read often at first, for the sake of short programs, and then once a second.
const READ_EVERY_NS: std::ops::Range<u64> = 20_000_000..1_000_000_000;
/// A round spends no longer than this on the watchpoints of one process's new threads.
const WATCHING_NS: u64 = 2_000_000;
const POLLING: &str =
    "collections are found by polling, so they have no pauses and single ones may merge";

pub struct Gc {
    collections: Collections,
    /// `None` while we poll.
    watches: Option<Watches>,
    allocations: Option<Allocations>,
    began_ns: u64,
    next_reading_ns: u64,
    /// The highest count of collections that a sample has carried.
    sampled_count: u64,
}

impl Gc {
    /// `is_new` says that the runtime began within the recording. A failure gives a warning, and
    /// profiling goes on without the collector's figures.
    pub fn start(
        subject: &Subject,
        is_new: bool,
        wants_allocations: bool,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> Option<Self> {
        let program = &subject.program;
        let fields = match program.collector()?.fields_to_watch(&program.code) {
            Ok(fields) => fields,
            Err(reason) => {
                if program.check_access().is_ok() {
                    cx.loader.warn(format!("there are no GC figures: {reason}"));
                }
                return None;
            }
        };
        let threads = cx.system.threads(subject.process).into_iter().collect();
        let mut watches = Watches::default();
        let watched = watches.follow(&threads, &fields, probes, || false);
        let mut collections = Collections::start(subject, fields, is_new, &*cx.system)?;
        if let Err(error) = &watched {
            cx.loader.warn(format!("there are no hardware watchpoints ({error}): {POLLING}"));
            collections.only_poll();
        }
        Some(Self::new(collections, watched.ok().and(Some(watches)), wants_allocations, cx))
    }

    fn new(
        collections: Collections,
        watches: Option<Watches>,
        wants_allocations: bool,
        cx: &Context<'_>,
    ) -> Self {
        let allocations =
            wants_allocations.then(|| Allocations::new(collections.fields.heaps.clone()));
        Self {
            collections,
            watches,
            allocations,
            began_ns: cx.system.now_ns(),
            next_reading_ns: 0,
            sampled_count: 0,
        }
    }

    /// That of a fork. It gets its watchpoints at the round's end, by when most have called `exec`.
    pub fn forked(&self, child: &Subject, cx: &Context<'_>) -> Option<Self> {
        let mut collections = self.collections.forked(child, &*cx.system)?;
        if self.watches.is_none() {
            collections.only_poll();
        }
        let watches = self.watches.as_ref().map(|_| Watches::default());
        Some(Self::new(collections, watches, self.allocations.is_some(), cx))
    }

    /// Goes on after writes were lost.
    pub fn restart(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        self.collections.restart(&subject.program, cx);
    }

    pub fn written(&mut self, write: &Write, subject: &Subject, cx: &mut Context<'_>) {
        if !self.collections.written(write, &subject.program, &mut cx.out) {
            self.stop_watching("a write to the collector's state could not be decoded", cx);
        }
    }

    pub fn stop_watching(&mut self, reason: &str, cx: &mut Context<'_>) {
        if self.watches.take().is_some() && self.collections.is_watched() {
            cx.loader.warn(format!("{reason}: from here on, {POLLING}"));
            self.collections.stop_watching(cx.system.now_ns(), &mut cx.out);
        }
    }

    /// The phase that the runtime's own clock gives a timer sample whose state says `seen`.
    pub fn phase_at(&self, pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        self.collections.phase_at(pc, seen)
    }

    /// Takes the stack of a timer sample.
    pub fn sampled(&mut self, reading: &Reading, stack: &Stack) {
        self.sampled_count = self.sampled_count.max(reading.collections.unwrap_or(0));
        // Later steps of a collection run wherever the program next allocates.
        if let (Some(count), Some(GcPhase::Marking)) = (reading.collections, reading.gc) {
            self.collections.caused_by(count, stack);
        }
    }

    /// Takes the stack that wrote to a watched word.
    pub fn triggered(&mut self, at: Address, time_ns: u64, reading: &Reading, writer: ThreadStack) {
        match reading.collections {
            Some(count) if at == self.collections.fields.count => {
                self.collections.caused_by(count, &writer.stack)
            }
            _ => self.sampled(reading, &writer.stack),
        }
        if let Some(allocations) = &mut self.allocations {
            allocations.sampled(at, time_ns, reading.gc.is_none().then_some(writer));
        }
    }

    fn read_figures(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        let Ok(figures) = subject.program.heap_figures() else { return };
        if let Some(allocations) = &mut self.allocations {
            allocations.share_out(&figures, &mut cx.out);
        }
        let time_ns = cx.system.now_ns() - cx.out.start_ns;
        cx.out.event(Event::Heap(HeapReading { process: subject.key, time_ns, figures }));
    }

    /// What is done in each round. Returns when the next is due at the latest.
    pub fn tick(&mut self, subject: &Subject, probes: &mut Probes, cx: &mut Context<'_>) -> u64 {
        let now_ns = cx.system.now_ns();
        let is_late = || cx.system.now_ns() > now_ns + WATCHING_NS;
        if let Some(watches) = &mut self.watches
            && let Err(error) =
                watches.follow(&subject.threads, &self.collections.fields, probes, is_late)
        {
            self.collections.write_earlier(&subject.program, &mut cx.out);
            self.stop_watching(&format!("a thread got no hardware watchpoints ({error})"), cx);
        }
        self.collections.poll(&subject.program, cx);
        if now_ns >= self.next_reading_ns {
            self.read_figures(subject, cx);
            // Objects are counted only up to the last reading before the process exits.
            let rest_ns =
                (now_ns - self.began_ns) / if self.allocations.is_some() { 16 } else { 1 };
            self.next_reading_ns = now_ns + rest_ns.clamp(READ_EVERY_NS.start, READ_EVERY_NS.end);
        }
        self.allocations.as_mut().map_or(u64::MAX, |allocations| {
            allocations.tick(&subject.threads, &mut *probes.sampler, &*cx.system)
        })
    }

    pub fn finish(mut self, time_ns: u64, subject: &Subject, cx: &mut Context<'_>) {
        self.collections.poll(&subject.program, cx);
        self.collections.stop_watching(time_ns, &mut cx.out);
        // This finds those that ran unwatched since the last round.
        self.collections.poll(&subject.program, cx);
        // A process that has exited can't be asked.
        self.collections.write_up_to(self.sampled_count, time_ns, &subject.program, &mut cx.out);
        self.read_figures(subject, cx);
    }
}
