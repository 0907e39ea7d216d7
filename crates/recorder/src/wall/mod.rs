//! Time off the CPU. It works the same beside both backends, and never stops or wakes a thread.
//!
//! Each thread's scheduler totals are looked at up to a hundred times a second. A sleep's stack is
//! read once; while the totals stand still only the GVL is read again, since another thread can
//! queue a sleeper for it.

mod ledger;
mod parked;
pub mod sleepers;

use std::collections::BTreeMap;

use stackbraid_process::{Backoff, Process, Schedule, Sleep, ThreadWatch, now_ns};
use stackbraid_profile::{Quality, Stack};
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::Tid;

use self::ledger::Ledger;
pub use self::ledger::Sighting;
use self::parked::ParkedThreads;
use self::sleepers::Sleepers;
use crate::activity;
use crate::output::Out;
use crate::pace::next_check;
use crate::program::{Loader, Program};
use crate::thread_names::ThreadNames;

/// M:N threads begin unannounced, so the runtime's list is read again after this long, or after
/// `LISTING_REST` times as long as it took.
const LIST_EVERY_NS: u64 = 20_000_000;
const LISTING_REST: u64 = 200;
/// A process that has none gets a kernel thread for the first. The longer that is ago, the less
/// often the list is read, down to this.
const LIST_AT_LEAST_EVERY_NS: u64 = 1_000_000_000;

/// What a look needs of the process.
pub struct Context<'a> {
    pub program: &'a mut Program,
    pub names: &'a mut ThreadNames,
    pub stack: &'a mut Stack,
    pub loader: &'a mut Loader,
}

impl Context<'_> {
    /// Of a sleeper whose stack has just been read.
    fn sighting(&mut self, tid: Option<Tid>, reading: &Reading, out: &mut Out<'_>) -> Sighting {
        let thread = self.names.key(tid, reading.thread.as_ref(), out);
        Sighting::new(thread, activity::asleep(reading), self.stack)
    }
}

struct Watched {
    watch: ThreadWatch,
    backoff: Backoff,
    ledger: Ledger,
    /// The sleep that it is in, for as long as its totals stay the same.
    sleep: Option<(Schedule, Reading, Sighting)>,
}

/// The wall time of one process's threads.
pub struct WallClock {
    process: Process,
    threads: BTreeMap<Tid, Watched>,
    sleepers: Sleepers,
    parked: ParkedThreads,
    listed: Vec<ListedThread>,
    listed_ns: u64,
    next_listing_ns: u64,
    /// When a kernel thread last began, or an M:N thread was last listed.
    stirred_ns: u64,
    /// CPU time that the ledgers have found beyond the samples.
    pub unsampled_cpu_ns: u64,
    /// How often its threads have been given a CPU, since this was last cleared.
    pub switches: u64,
}

impl WallClock {
    pub fn new(process: Process) -> Self {
        Self {
            process,
            threads: BTreeMap::new(),
            sleepers: Sleepers::new(process),
            parked: ParkedThreads::default(),
            listed: Vec::new(),
            listed_ns: 0,
            next_listing_ns: 0,
            stirred_ns: 0,
            unsampled_cpu_ns: 0,
            switches: 0,
        }
    }

    /// Starts a thread's ledger. `is_new` says that the thread itself began then.
    pub fn watch(&mut self, tid: Tid, began_ns: u64, is_new: bool) -> std::io::Result<()> {
        let watch = ThreadWatch::open(self.process, tid)?;
        let first = watch.schedule().filter(|_| !is_new).unwrap_or_default();
        let ledger = Ledger::new(began_ns, first);
        self.threads
            .insert(tid, Watched { watch, backoff: Backoff::default(), ledger, sleep: None });
        (self.next_listing_ns, self.stirred_ns) = (0, now_ns());
        Ok(())
    }

    pub fn close(&mut self, tid: Tid, ended_ns: u64, names: &mut ThreadNames, out: &mut Out<'_>) {
        self.sleepers.forget(tid);
        if let Some(mut thread) = self.threads.remove(&tid) {
            if let Some(schedule) = thread.watch.schedule() {
                let sleep = thread.sleep.as_ref().filter(|(since, ..)| *since == schedule);
                thread.ledger.looked(ended_ns, schedule, sleep.map(|(.., sighting)| sighting), out);
            }
            self.unsampled_cpu_ns +=
                thread.ledger.close(ended_ns, |out| names.key(Some(tid), None, out), out);
        }
        if self.threads.is_empty() {
            self.parked.write(out);
        }
    }

    pub fn settle_now(&mut self, names: &mut ThreadNames, out: &mut Out<'_>) {
        for (&tid, thread) in &mut self.threads {
            thread.ledger.settle_now(|out| names.key(Some(tid), None, out), out);
        }
        self.parked.write(out);
    }

    pub fn forget_program(&mut self, out: &mut Out<'_>) {
        std::mem::take(&mut self.parked).write(out);
        (self.sleepers, self.listed) = (Sleepers::new(self.process), Vec::new());
    }

    /// The ledger of a thread that has just been sampled.
    pub fn running(&mut self, tid: Tid) -> Option<&mut Ledger> {
        let thread = self.threads.get_mut(&tid)?;
        thread.backoff = Backoff::default();
        Some(&mut thread.ledger)
    }

    /// Looks at every thread that is due, and says whether one may be in a new sleep.
    pub fn look(&mut self, context: &mut Context<'_>, out: &mut Out<'_>) -> bool {
        let (round_ns, mut has_run, mut has_new_sleep) = (now_ns(), false, false);
        let mut threads = std::mem::take(&mut self.threads);
        let crowd = threads.len();
        for (&tid, thread) in &mut threads {
            if !thread.backoff.is_due(crowd) {
                continue;
            }
            let (Some(schedule), looked_ns) = (thread.watch.schedule(), now_ns()) else { continue };
            thread.sleep = match thread.sleep.take().filter(|(since, ..)| *since == schedule) {
                Some((_, mut reading, mut sighting)) => {
                    if let Some(current) =
                        reading.thread.as_ref().and_then(|known| current(context.program, known.id))
                    {
                        reading.thread = Some(current.status);
                        sighting.activity = activity::asleep(&reading);
                        sighting.thread =
                            context.names.key(Some(tid), reading.thread.as_ref(), out);
                    }
                    Some((schedule, reading, sighting))
                }
                None => self.read_sleep(context, tid, &thread.watch, schedule, round_ns).map(
                    |reading| {
                        has_new_sleep = true;
                        let sighting = context.sighting(Some(tid), &reading, out);
                        (schedule, reading, sighting)
                    },
                ),
            };
            self.switches += thread.ledger.switches_since(schedule);
            has_run |= thread.backoff.note(schedule, thread.sleep.is_none());
            thread.ledger.looked(
                looked_ns,
                schedule,
                thread.sleep.as_ref().map(|(.., sighting)| sighting),
                out,
            );
            thread.ledger.settle(|out| context.names.key(Some(tid), None, out), out);
        }
        self.threads = threads;
        if has_run && round_ns >= self.next_listing_ns {
            self.list(context.program, round_ns);
        }
        if !self.parked.is_empty() {
            self.parked.look(context, now_ns(), has_run, out);
        }
        has_new_sleep || has_run && !self.parked.is_empty()
    }

    /// Reads the runtime's list of threads, once in a round at most.
    fn list(&mut self, program: &Program, round_ns: u64) {
        if let Some(runtime) = program.threads().filter(|_| self.listed_ns < round_ns) {
            let began_ns = now_ns();
            self.listed = runtime.list(&program.code);
            self.listed_ns = now_ns();
            self.parked.adopt(&self.listed, began_ns);
            if !self.parked.is_empty() {
                self.stirred_ns = began_ns;
            }
            let rest_ns = LIST_EVERY_NS.max((self.listed_ns - began_ns) * LISTING_REST);
            self.next_listing_ns = next_check(self.stirred_ns, began_ns, LIST_AT_LEAST_EVERY_NS)
                .max(self.listed_ns + rest_ns);
        }
    }

    fn read_sleep(
        &mut self,
        context: &mut Context<'_>,
        tid: Tid,
        watch: &ThreadWatch,
        schedule: Schedule,
        round_ns: u64,
    ) -> Option<Reading> {
        watch.sleep().filter(|&sleep| sleep != Sleep::Awake)?;
        if self.next_listing_ns == 0 {
            self.list(context.program, round_ns);
        }
        let read = |clock: &mut Self, context: &mut Context<'_>| {
            let listed = || {
                clock
                    .listed
                    .iter()
                    .find(|thread| clock.sleepers.carries(tid, thread))
                    .map(|thread| thread.status.id)
            };
            let candidates = [context.names.runtime_id(tid), { listed }()];
            let mut current = candidates.into_iter().filter_map(|id| current(context.program, id?));
            let thread = current.find(|thread| clock.sleepers.carries(tid, thread));
            clock.sleepers.read(
                context.program,
                context.loader,
                watch,
                schedule,
                thread.as_ref(),
                context.stack,
            )
        };
        match read(self, context)? {
            // It runs Ruby code, as a thread that is not in our list yet.
            Reading { thread: None, quality: Quality::Partial, .. }
                if self.listed_ns < round_ns =>
            {
                self.list(context.program, round_ns);
                read(self, context)
            }
            reading => Some(reading),
        }
    }
}

fn current(program: &Program, id: stackbraid_snapshot::Address) -> Option<ListedThread> {
    program.threads()?.get(&program.code, id)
}
