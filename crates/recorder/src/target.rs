//! One process of a recording.

use std::collections::BTreeSet;
use std::io;

use stackbraid_capture::{Sampler, Settings, Watchpoints, Write};
use stackbraid_process::{AccessError, LiveMemory, Mapping, Process, now_ns};
use stackbraid_profile::title::Titler;
use stackbraid_profile::{Clock, Event, Stack, State, Weights};
use stackbraid_runtime::Reading;
use stackbraid_snapshot::{Address, CapturePlan, Snapshot, Tid};

use crate::activity;
use crate::heap::HeapWatch;
use crate::output::Out;
use crate::pace::{MILLISECOND, next_check};
use crate::program::{Loader, Program};
use crate::source_files::NamedFiles;
use crate::sources::Sources;
use crate::thread_names::ThreadNames;
use crate::wall::{Context, Sighting, WallClock};

/// A new program is watched closely for this long, since it may be a short one.
const YOUTH_NS: u64 = 300 * MILLISECOND;
/// A runtime that has failed validation for this long is reported.
const PATIENCE_NS: u64 = 3000 * MILLISECOND;

/// What all targets share.
pub struct Shared {
    pub sampler: Box<dyn Sampler>,
    pub watchpoints: Watchpoints,
    pub loader: Loader,
    pub clock: Clock,
    pub settings: Settings,
    pub allocations: bool,
    pub values: bool,
    pub sources: Option<Sources>,
    pub stack: Stack,
}

pub struct Target {
    process: Process,
    pub program: Program,
    pub description: stackbraid_profile::Process,
    titler: Titler,
    threads: BTreeSet<Tid>,
    names: ThreadNames,
    wall: Option<WallClock>,
    /// `None` until its runtime runs; `Some(None)` if its collector can't be read.
    heap: Option<Option<HeapWatch>>,
    plan: Option<CapturePlan>,
    /// When its program began, or its runtime was loaded.
    born_ns: u64,
    has_seen_exec: bool,
    has_seen_runtime: bool,
    next_settling_ns: u64,
    next_title_ns: u64,
    next_listing_ns: u64,
    /// The process's CPU clock when we began, and when we last read it.
    cpu_clock_ns: std::ops::Range<u64>,
    sampled_cpu_ns: u64,
}

impl Target {
    /// A process has its parent's title until its own is read, which it may not live to see.
    pub fn new(
        process: Process,
        program: Program,
        parent: Option<&Self>,
        is_new: bool,
        shared: &Shared,
        out: &mut Out<'_>,
    ) -> Self {
        let mut titler = parent.map_or(Titler::new(shared.values), |parent| parent.titler.clone());
        let title = match parent {
            Some(parent) => parent.description.title.clone(),
            None => titler.title(&process.command_line()).unwrap_or_default(),
        };
        let description = stackbraid_profile::Process {
            key: out.new_key(),
            pid: process.0,
            title,
            runtime: None,
        };
        out.event(Event::Process(description.clone()));
        let cpu_ns = process.cpu_ns().filter(|_| !is_new).unwrap_or(0);
        Self {
            process,
            program,
            titler,
            threads: BTreeSet::new(),
            names: ThreadNames::new(process, description.key),
            description,
            wall: (shared.clock == Clock::Wall).then(|| WallClock::new(process)),
            heap: None,
            plan: None,
            born_ns: now_ns(),
            has_seen_exec: false,
            has_seen_runtime: false,
            next_settling_ns: 0,
            next_title_ns: 0,
            next_listing_ns: 0,
            cpu_clock_ns: cpu_ns..cpu_ns,
            sampled_cpu_ns: 0,
        }
    }

    /// Whether it may yet turn out to be a Ruby, or has just done so.
    pub fn is_young(&self, now_ns: u64) -> bool {
        now_ns < self.born_ns + YOUTH_NS
    }

    pub fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub fn thread_started(&mut self, tid: Tid, time_ns: u64, is_new: bool, shared: &mut Shared) {
        if self.threads.insert(tid)
            && let Some(wall) = &mut self.wall
            && let Err(error) = wall.watch(tid, time_ns, is_new)
            && error.kind() != io::ErrorKind::NotFound
            && !LiveMemory(tid).is_gone()
        {
            shared.loader.warn(format!(
                "some threads' time off the CPU is missing, since their files in /proc can't be opened: \
                 {error}; `stackbraid doctor` says what is needed"
            ));
        }
    }

    pub fn thread_ended(&mut self, tid: Tid, time_ns: u64, out: &mut Out<'_>) {
        if let Some(wall) = &mut self.wall {
            wall.close(tid, time_ns, &mut self.names, out);
        }
        self.names.forget(tid);
        self.threads.remove(&tid);
    }

    pub fn renamed(&mut self, tid: Tid, name: String) {
        self.names.rename(tid, name);
    }

    /// Lists threads and mappings, for when events about them were not seen.
    pub fn resynchronise(&mut self, time_ns: u64, shared: &mut Shared, out: &mut Out<'_>) {
        self.program.list_mappings(self.process, &mut shared.loader);
        let alive: BTreeSet<Tid> = self.process.threads().into_iter().collect();
        for tid in &self.threads - &alive {
            self.thread_ended(tid, time_ns, out);
        }
        for tid in alive {
            self.thread_started(tid, time_ns, false, shared);
        }
    }

    pub fn exec(&mut self, time_ns: u64, shared: &mut Shared, out: &mut Out<'_>) {
        for tid in &self.threads - &BTreeSet::from([self.process.0]) {
            self.thread_ended(tid, time_ns, out);
        }
        self.thread_started(self.process.0, time_ns, false, shared);
        self.finish_heap(time_ns, out);
        self.pass_files(shared);
        self.program = Program::begun(self.process);
        self.program.files = NamedFiles::since(time_ns);
        self.names.forget_program();
        if let Some(wall) = &mut self.wall {
            wall.forget_program(out);
        }
        (self.plan, self.born_ns) = (None, now_ns());
        (self.has_seen_exec, self.has_seen_runtime) = (true, false);
        (self.next_settling_ns, self.next_title_ns, self.next_listing_ns) = (0, 0, 0);
    }

    pub fn mapped(&mut self, mapping: &Mapping, shared: &mut Shared) {
        self.program.map_live(self.process, mapping, &mut shared.loader);
        self.notice_runtime(shared);
    }

    fn list_mappings(&mut self, shared: &mut Shared) {
        self.program.list_mappings(self.process, &mut shared.loader);
        self.notice_runtime(shared);
        self.next_listing_ns = next_check(self.born_ns, now_ns(), 200 * MILLISECOND);
    }

    /// Says whether a runtime has just been loaded, which makes the process young again.
    fn notice_runtime(&mut self, shared: &mut Shared) -> bool {
        let is_new =
            self.program.is_starting() && !std::mem::replace(&mut self.has_seen_runtime, true);
        if is_new {
            (self.born_ns, self.next_settling_ns) = (now_ns(), 0);
            self.settle(shared);
        }
        is_new
    }

    fn read(&mut self, snapshot: &Snapshot, shared: &mut Shared) -> Reading {
        let reading =
            self.program.read_live(self.process, &mut shared.loader, snapshot, &mut shared.stack);
        // The sample may be the first sign of a runtime that is running already.
        if self.notice_runtime(shared) { self.read(snapshot, shared) } else { reading }
    }

    /// Gives the sampler the best plan that there is by now.
    pub fn settle(&mut self, shared: &mut Shared) {
        if self.plan.is_some() && !self.program.is_starting() || now_ns() < self.next_settling_ns {
            return;
        }
        if let Err(reason) = self.program.settle()
            && now_ns() > self.born_ns + PATIENCE_NS
        {
            shared.loader.warn(match Process::open(self.process.0) {
                Err(closed @ AccessError::Denied(_)) => closed.to_string(),
                _ => format!("{reason}. Until it passes, only native frames are recorded"),
            });
        }
        let plan = self.program.plan();
        if self.plan.as_ref().unwrap_or(&CapturePlan::default()) != &plan {
            shared.sampler.set_plan(self.process, &plan);
        }
        self.plan = Some(plan);
        if self.heap.is_none() && self.program.runtime().is_some() {
            self.heap = Some(HeapWatch::start(
                self.process,
                self.description.key,
                &self.program,
                self.has_seen_exec,
                shared,
            ));
        }
        self.next_settling_ns =
            now_ns() + if self.is_young(now_ns()) { MILLISECOND / 2 } else { 10 * MILLISECOND };
    }

    /// Returns whether the sample ran code that was new to us.
    pub fn sampled(
        &mut self,
        tid: Tid,
        time_ns: u64,
        cpu_ns: u64,
        snapshot: &Snapshot,
        shared: &mut Shared,
        out: &mut Out<'_>,
    ) -> bool {
        if self.program.is_starting() {
            // The sample may be of the first Ruby code, so this is no time to wait.
            self.next_settling_ns = self.next_settling_ns.min(time_ns);
            self.settle(shared);
        }
        let mut reading = self.read(snapshot, shared);
        if let Some(heap) = self.heap() {
            heap.correct(&mut reading, snapshot.registers.pc());
        }
        if !shared.sampler.reports_mappings() && self.program.has_stale_mapping(&shared.stack) {
            // Whether the sample is of the old library or of the new one is not known.
            self.list_mappings(shared);
            out.event(Event::Lost(1));
            return false;
        }
        let (thread, activity) =
            (self.names.key(Some(tid), reading.thread.as_ref(), out), activity::running(&reading));
        out.sample(
            thread,
            time_ns,
            activity,
            Weights { samples: 1, cpu_ns, wall_ns: cpu_ns, allocations: 0 },
            &shared.stack,
        );
        self.sampled_cpu_ns += cpu_ns;
        if let Some(heap) = self.heap() {
            heap.sampled(&reading, &shared.stack);
        }
        if let Some(ledger) = self.wall.as_mut().and_then(|wall| wall.running(tid)) {
            ledger.sampled(thread, activity, &shared.stack, cpu_ns);
        }
        reading.met_new_code
    }

    /// Takes a sample that a write to this word set off. Returns whether its code was new to us.
    pub fn triggered(
        &mut self,
        tid: Tid,
        time_ns: u64,
        at: Address,
        snapshot: &Snapshot,
        shared: &mut Shared,
        out: &mut Out<'_>,
    ) -> bool {
        let reading = self.read(snapshot, shared);
        let (thread, activity) =
            (self.names.key(Some(tid), reading.thread.as_ref(), out), activity::running(&reading));
        if let Some(heap) = self.heap() {
            heap.triggered(at, time_ns, &reading, Sighting::new(thread, activity, &shared.stack));
        }
        reading.met_new_code
    }

    /// How often its threads have been given a CPU since the last call, if wall time is kept.
    pub fn take_switches(&mut self) -> u64 {
        self.wall.as_mut().map_or(0, |wall| std::mem::take(&mut wall.switches))
    }

    pub fn heap(&mut self) -> Option<&mut HeapWatch> {
        self.heap.as_mut()?.as_mut()
    }

    /// Takes over what is known of the collector of the process that forked it.
    pub fn inherit_heap(&mut self, parent: &Self) {
        let inherited = parent.heap.as_ref().and_then(|heap| {
            heap.as_ref()?.forked(self.process, self.description.key, &self.program)
        });
        self.heap = inherited.map(Some);
    }

    pub fn written(&mut self, write: &Write, shared: &mut Shared, out: &mut Out<'_>) {
        if let Some(Some(heap)) = &mut self.heap {
            heap.written(write, &self.program, shared, out);
        }
    }

    /// Goes on after writes to collectors were lost, which may have been its own.
    pub fn writes_lost(&mut self, out: &mut Out<'_>) {
        if let Some(Some(heap)) = &mut self.heap {
            heap.restart(&self.program, out);
        }
    }

    fn finish_heap(&mut self, time_ns: u64, out: &mut Out<'_>) {
        if let Some(heap) = self.heap.take().flatten() {
            heap.finish(time_ns, &self.program, out);
        }
    }

    /// What is done in each round, whether or not anything happened. Returns when the next is due
    /// at the latest.
    pub fn upkeep(&mut self, shared: &mut Shared, out: &mut Out<'_>) -> u64 {
        let now = now_ns();
        if !shared.sampler.reports_mappings()
            && self.program.version().is_none()
            && now >= self.next_listing_ns
        {
            self.list_mappings(shared);
        }
        self.notice_runtime(shared);
        self.settle(shared);
        self.program.pass_warnings(&mut shared.loader);
        self.pass_files(shared);
        if let Some(reason) = self.program.refusal.take() {
            shared.loader.warn(format!("{reason}. Only native frames are recorded"));
        }
        if now >= self.next_title_ns {
            self.describe(out);
            self.next_title_ns =
                next_check(self.born_ns, now, 1000 * MILLISECOND).max(now + 5 * MILLISECOND);
        }
        match &mut self.heap {
            Some(Some(heap)) => heap.upkeep(&self.threads, &self.program, shared, out),
            _ => u64::MAX,
        }
    }

    fn pass_files(&mut self, shared: &Shared) {
        if let Some(sources) = &shared.sources
            && let Some((root, files)) = self.program.files.take(self.process)
        {
            sources.examine(root, files);
        }
    }

    fn describe(&mut self, out: &mut Out<'_>) {
        let title = self.titler.title(&self.process.command_line());
        let title = title.unwrap_or_else(|| self.description.title.clone());
        let runtime = self.program.version().or_else(|| self.description.runtime.clone());
        let description = stackbraid_profile::Process { title, runtime, ..self.description };
        if description != self.description {
            out.event(Event::Process(description.clone()));
            self.description = description;
        }
    }

    fn read_cpu_clock(&mut self) {
        self.cpu_clock_ns.end = self.cpu_clock_ns.end.max(self.process.cpu_ns().unwrap_or(0));
    }

    /// Looks at what the threads that are not running do, and says whether that has changed.
    pub fn look(&mut self, shared: &mut Shared, out: &mut Out<'_>) -> bool {
        self.read_cpu_clock();
        // A sleep is read only once, so its program must be known first.
        let is_unknown = self.program.is_starting() && self.is_young(now_ns());
        self.wall.as_mut().filter(|_| !is_unknown).is_some_and(|wall| {
            wall.look(
                &mut Context {
                    program: &mut self.program,
                    names: &mut self.names,
                    stack: &mut shared.stack,
                    loader: &mut shared.loader,
                },
                out,
            )
        })
    }

    pub fn settle_waits(&mut self, out: &mut Out<'_>) {
        if let Some(wall) = &mut self.wall {
            wall.settle_now(&mut self.names, out);
        }
    }

    /// Writes all that is left.
    pub fn finish(mut self, time_ns: u64, shared: &mut Shared, out: &mut Out<'_>) {
        self.program.pass_warnings(&mut shared.loader);
        self.pass_files(shared);
        self.describe(out);
        self.read_cpu_clock();
        self.finish_heap(time_ns, out);
        for tid in self.threads.clone() {
            self.thread_ended(tid, time_ns, out);
        }
        let total_ns = self.cpu_clock_ns.end - self.cpu_clock_ns.start;
        let explained_ns =
            self.sampled_cpu_ns + self.wall.as_ref().map_or(0, |wall| wall.unsampled_cpu_ns);
        let unseen_ns = total_ns.saturating_sub(explained_ns);
        if unseen_ns > (total_ns / 50).max(4 * shared.settings.period_ns) {
            let thread = self.names.key(None, None, out);
            out.unseen(thread, time_ns.saturating_sub(unseen_ns), State::Running, unseen_ns);
        }
    }
}
