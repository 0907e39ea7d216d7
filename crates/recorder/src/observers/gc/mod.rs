//! Following one process's garbage collector through a recording.

mod budget;
mod watches;

use stackbraid_capture::Write;
use stackbraid_profile::{Collection, Event, GcPhase, HeapFigures, HeapReading};
use stackbraid_runtime::{CollectionLog, Sampled, Unsupported, Watched};
use stackbraid_snapshot::Address;

use self::budget::TrapBudget;
use self::watches::Watches;
use super::allocations::Allocations;
use crate::context::{Context, Probes, Subject, ThreadStack};

/// The figures are read often at first, for the sake of short programs, and then once a second.
const READ_EVERY_NS: std::ops::Range<u64> = 20_000_000..1_000_000_000;
/// Reading them takes longer than a timer's loop runs, so without a sample or a collection they stand for this long.
const STALE_AFTER_NS: u64 = 10_000_000_000;
/// A round spends no longer than this on the watchpoints of one process's new threads.
const WATCHING_NS: u64 = 2_000_000;
/// A collection may be given out this long after its process last ran.
const SETTLING_NS: u64 = 1_500_000_000;
const POLLING: &str = "collections are found by polling, so short pauses are not timed and single collections may merge";

/// What is wanted of a collector.
#[derive(Debug, Clone, Copy)]
pub struct GcWanted {
    pub allocations: bool,
    /// Each pause is to be timed, whatever that costs.
    pub every_pause: bool,
}

enum Watching {
    Yes(Watches),
    /// Not until the budget is full again.
    Resting,
    Never,
}

pub struct Gc {
    log: Box<dyn CollectionLog>,
    watched: Watched,
    wanted: GcWanted,
    watching: Watching,
    budget: TrapBudget,
    allocations: Option<Allocations>,
    began_ns: u64,
    /// The last figures, and when they were read.
    figures: Option<(u64, HeapFigures)>,
    next_reading_ns: u64,
    /// When a sample or a collection was last seen.
    worked_ns: u64,
}

impl Gc {
    /// `is_new` says that the runtime began within the recording. A failure gives a warning, and
    /// profiling goes on without the collector's figures.
    pub fn start(
        subject: &Subject,
        is_new: bool,
        wanted: GcWanted,
        probes: &mut Probes,
        cx: &mut Context<'_>,
    ) -> Option<Self> {
        let program = &subject.program;
        let mut log = match program.collector()?.collection_log(&program.code) {
            Ok(log) => log,
            // The user has been told that only its native frames are read.
            Err(Unsupported::OtherVersion(..)) => return None,
            Err(reason) => {
                if program.check_access().is_ok() {
                    cx.loader.warn(format!("there are no GC figures: {reason}"));
                }
                return None;
            }
        };
        let threads = cx.system.threads(subject.process).into_iter().collect();
        let mut watches = Watches::default();
        let set = watches.follow(&threads, &log.watched(), probes, || false);
        log.begin(&program.code, is_new, &|| cx.system.now_ns())?;
        if let Err(error) = &set {
            cx.loader.warn(format!("there are no hardware watchpoints ({error}): {POLLING}"));
        }
        Some(Self::new(log, set.map_or(Watching::Never, |()| Watching::Yes(watches)), wanted, cx))
    }

    fn new(
        mut log: Box<dyn CollectionLog>,
        watching: Watching,
        wanted: GcWanted,
        cx: &Context<'_>,
    ) -> Self {
        let (watched, began_ns) = (log.watched(), cx.system.now_ns());
        if matches!(watching, Watching::Never) {
            log.stop_watching(began_ns);
        }
        let heaps = if wanted.allocations { watched.heaps.clone() } else { None };
        let allocations = heaps.map(Allocations::new);
        let (budget, figures, next_reading_ns) = Default::default();
        Self {
            log,
            watched,
            wanted,
            watching,
            budget,
            allocations,
            began_ns,
            figures,
            next_reading_ns,
            worked_ns: began_ns,
        }
    }

    /// That of a fork. It gets its watchpoints at the round's end, by when most have called `exec`.
    pub fn forked(&self, child: &Subject, cx: &Context<'_>) -> Option<Self> {
        let log = self.log.forked(&child.program.code, &|| cx.system.now_ns());
        let watching = match self.watching {
            Watching::Never => Watching::Never,
            _ => Watching::Yes(Watches::default()),
        };
        Some(Self::new(log, watching, self.wanted, cx))
    }

    /// Goes on after writes were lost.
    pub fn restart(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        self.log.restart(&subject.program.code, &|| cx.system.now_ns());
    }

    pub fn written(&mut self, write: &Write, subject: &Subject, cx: &mut Context<'_>) {
        self.budget.spend(write.time_ns);
        if !self.log.written(&subject.program.code, write.at, &write.registers, write.time_ns) {
            self.stop_watching("a write to the collector's state could not be decoded", cx);
        }
    }

    pub fn stop_watching(&mut self, reason: &str, cx: &mut Context<'_>) {
        self.watching = Watching::Never;
        if self.log.stop_watching(cx.system.now_ns()) {
            cx.loader.warn(format!("{reason}: from here on, {POLLING}"));
        }
    }

    /// The phase that the runtime's own clock gives a timer sample whose state says `seen`.
    pub fn phase_at(&self, pc: Address, seen: Option<GcPhase>) -> Option<GcPhase> {
        self.log.phase_at(pc, seen)
    }

    /// Takes a timer sample.
    pub fn sampled(&mut self, sample: Sampled<'_>) {
        self.worked_ns = self.worked_ns.max(sample.time_ns);
        self.log.sampled(sample);
    }

    /// Takes the stack that wrote to a watched word.
    pub fn triggered(&mut self, at: Address, sample: Sampled<'_>, writer: ThreadStack) {
        self.sampled(Sampled { is_trigger: Some(at) == self.watched.trigger, ..sample });
        if let Some(allocations) = &mut self.allocations {
            allocations.sampled(at, sample.time_ns, sample.phase.is_none().then_some(writer));
        }
    }

    fn write_collections(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        for collection in self.log.take_collections() {
            self.worked_ns = cx.system.now_ns();
            let start_ns = collection.start_ns.saturating_sub(cx.out.start_ns);
            cx.out.event(Event::Collection(Collection {
                process: subject.key,
                start_ns,
                ..collection
            }));
        }
    }

    fn read_figures(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        let now_ns = cx.system.now_ns();
        let is_stale = |read_ns| {
            self.worked_ns >= read_ns
                || subject.ran_ns >= read_ns && now_ns >= read_ns + STALE_AFTER_NS
        };
        if self.figures.as_ref().is_none_or(|&(read_ns, _)| is_stale(read_ns)) {
            self.figures = subject.program.heap_figures().ok().map(|figures| (now_ns, figures));
        }
        let Some((_, figures)) = self.figures.clone() else { return };
        if let Some(allocations) = &mut self.allocations {
            allocations.share_out(&figures, &mut cx.out);
        }
        let time_ns = cx.system.now_ns() - cx.out.start_ns;
        cx.out.event(Event::Heap(HeapReading { process: subject.key, time_ns, figures }));
    }

    /// Puts watchpoints on new threads, and takes them all off or puts them back as the budget says.
    fn watch(&mut self, subject: &Subject, probes: &mut Probes, cx: &mut Context<'_>) {
        let now_ns = cx.system.now_ns();
        let is_late = || cx.system.now_ns() > now_ns + WATCHING_NS;
        let followed = match &mut self.watching {
            Watching::Yes(_)
                if self.budget.is_empty(now_ns)
                    && !self.wanted.every_pause
                    && self.log.can_rest() =>
            {
                self.log.stop_watching(now_ns);
                self.watching = Watching::Resting;
                Ok(())
            }
            Watching::Yes(watches) => {
                watches.follow(&subject.threads, &self.watched, probes, is_late)
            }
            Watching::Resting if self.budget.is_full(now_ns) => {
                let mut watches = Watches::default();
                let followed = watches.follow(&subject.threads, &self.watched, probes, is_late);
                self.log.watch_again(&subject.program.code, &|| cx.system.now_ns());
                self.watching = Watching::Yes(watches);
                followed
            }
            Watching::Resting | Watching::Never => Ok(()),
        };
        if let Err(error) = followed {
            self.stop_watching(&format!("a thread got no hardware watchpoints ({error})"), cx);
        }
    }

    /// What is done in each round. Returns when the next is due at the latest.
    pub fn tick(&mut self, subject: &Subject, probes: &mut Probes, cx: &mut Context<'_>) -> u64 {
        let now_ns = cx.system.now_ns();
        self.watch(subject, probes, cx);
        if now_ns < subject.ran_ns + SETTLING_NS {
            self.log.poll(&subject.program.code, &|| cx.system.now_ns());
        }
        self.write_collections(subject, cx);
        if now_ns >= self.next_reading_ns {
            self.read_figures(subject, cx);
            // Objects are counted only up to the last reading before the process exits.
            let rest_ns =
                (now_ns - self.began_ns) / if self.allocations.is_some() { 16 } else { 1 };
            self.next_reading_ns = now_ns + rest_ns.clamp(READ_EVERY_NS.start, READ_EVERY_NS.end);
        }
        let Some(allocations) = &mut self.allocations else { return u64::MAX };
        let due_ns = allocations.tick(&subject.threads, &mut *probes.sampler, &*cx.system);
        if let Some(error) = allocations.failure.take()
            && subject.program.check_access().is_ok()
        {
            cx.loader.warn(format!("allocations can't be sampled without a watchpoint ({error})"));
        }
        due_ns
    }

    pub fn finish(mut self, time_ns: u64, subject: &Subject, cx: &mut Context<'_>) {
        self.log.finish(&subject.program.code, time_ns, &|| cx.system.now_ns());
        self.write_collections(subject, cx);
        self.figures = None;
        self.read_figures(subject, cx);
    }
}
