//! Following a family of processes, round by round.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use stackbraid_capture::{Event as Captured, EventKind, Settings, Watchpoints, Write, next_check};
use stackbraid_process::Process;
use stackbraid_profile::{End, Event, Sink, Start};
use stackbraid_program::{Loader, Program};
use stackbraid_snapshot::{Pid, Snapshot};

use crate::backend::{self, Attached};
use crate::context::{Probes, Recording};
use crate::debug_thread::DebugThread;
use crate::error::Error;
use crate::idle::Idleness;
use crate::kernel_frames::KernelNames;
use crate::observers::GcWanted;
use crate::options::{Backend, Options};
use crate::output::Output;
use crate::pace::Pace;
use crate::switching::Switching;
use crate::system::{Linux, System};
use crate::target::{Origin, Target, Wanted};

/// How often new code is handed to the thread that reads debug information, once a recording is old.
const EXCHANGE_EVERY_NS: u64 = 200_000_000;
/// A round that has more writes than this comes too seldom for their ring, which holds a thousand.
const MANY_WRITES: usize = 100;
const EXPIRE_EVERY_NS: u64 = 60_000_000_000;
/// A launched command's first names must be read before it can end, so nothing competes for this long.
const START_UP_NS: u64 = 500_000_000;

/// A recording in progress. It must stay on one thread, whose end lets go of any thread that
/// ptrace still holds.
pub struct Recorder<S> {
    cx: Recording<S>,
    probes: Probes,
    settings: Settings,
    wanted: Wanted,
    targets: BTreeMap<Pid, Target>,
    snapshot: Snapshot,
    pace: Pace,
    idleness: Idleness,
    switching: Switching,
    /// Writes to collectors that have not been handled, the earliest first.
    writes: VecDeque<Write>,
    debug_thread: Option<DebugThread>,
    next_exchange_ns: u64,
    next_expiry_ns: u64,
}

impl<S: Sink> Recorder<S> {
    /// Starts to sample a process. `sink` is called only once that has worked.
    pub fn start<E: From<Error>>(
        pid: Pid,
        options: &Options,
        sink: impl FnOnce() -> Result<S, E>,
    ) -> Result<Self, E> {
        let mut loader = Loader::default();
        let root = Process::open(pid).map_err(|error| Error::Program(error.into()))?;
        let program = match options.launched {
            true => Program::of(root),
            false => Program::open(root, &mut loader).map_err(Error::from)?,
        };
        let attached = backend::attach(root, options)?;
        if (options.allocations || options.memory || options.kernel)
            && attached.backend != Backend::Ebpf
        {
            let reason =
                attached.fallback_reason.unwrap_or_else(|| "leave out `--backend ptrace`".into());
            let error = match options {
                Options { memory: true, .. } => Error::MemoryNeedsEbpf,
                Options { allocations: true, .. } => Error::AllocationsNeedEbpf,
                _ => Error::KernelNeedsEbpf,
            };
            return Err(error(reason).into());
        }
        Ok(Self::new(Box::new(Linux), attached, program, loader, options, sink()?))
    }

    /// `root_program` is that of the process which the sampler started from.
    pub(crate) fn new(
        system: Box<dyn System>,
        Attached { sampler, backend, settings, rate_hz, fallback_reason }: Attached,
        root_program: Program,
        mut loader: Loader,
        options: &Options,
        sink: S,
    ) -> Self {
        let (start_ns, &Options { clock, allocations, values, .. }) = (system.now_ns(), options);
        let mut out = Output::new(sink, start_ns);
        out.requests.keeps_paths = values;
        out.event(Event::Start(Start {
            unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            backend: backend.name().to_owned(),
            fallback_reason,
            rate_hz,
            clock,
            allocations,
            memory: options.memory,
        }));
        let gc = GcWanted { allocations, every_pause: options.every_pause };
        let kernel = options.kernel.then(|| KernelNames::new(&mut loader));
        let mut recorder = Self {
            cx: Recording {
                system,
                loader,
                kernel,
                descriptors: Default::default(),
                own_share: 0.0,
                idle_until_ns: 0,
                out,
            },
            probes: Probes { sampler, watchpoints: Watchpoints::default() },
            settings,
            wanted: Wanted { clock, period_ns: settings.period_ns, gc, values },
            targets: BTreeMap::new(),
            snapshot: Snapshot::default(),
            pace: Pace::new(settings.period_ns, start_ns),
            idleness: Idleness::default(),
            switching: Switching::default(),
            writes: VecDeque::new(),
            debug_thread: options.debug_directories.clone().map(DebugThread::start),
            next_exchange_ns: if options.launched { start_ns + START_UP_NS } else { 0 },
            next_expiry_ns: start_ns + EXPIRE_EVERY_NS,
        };
        let (root, cx) = (settings.root, &mut recorder.cx);
        let mut target = Target::new(root, root_program, Origin::Found, recorder.wanted, cx);
        if options.launched {
            target.thread_started(root.0, start_ns, false, cx);
        }
        recorder.targets.insert(root.0, target);
        if !options.launched {
            recorder.resynchronise(start_ns);
        }
        for target in recorder.targets.values_mut() {
            target.advance(start_ns, &mut recorder.probes, &mut recorder.cx);
        }
        recorder
    }

    /// Where the results go.
    pub fn sink(&mut self) -> &mut S {
        &mut self.cx.out.sink
    }

    /// When the recording began, on the monotonic clock.
    pub fn start_ns(&self) -> u64 {
        self.cx.out.start_ns
    }

    /// Whether this process is still being followed.
    pub fn follows(&self, pid: Pid) -> bool {
        self.targets.contains_key(&pid)
    }

    /// Whether any process is left that has a runtime.
    pub fn has_runtime(&self) -> bool {
        self.targets.values().any(|target| target.program().version().is_some())
    }

    /// The same, or one that is so new that it may get one.
    pub fn has_work(&self) -> bool {
        let now_ns = self.cx.system.now_ns();
        self.has_runtime() || self.targets.values().any(|target| target.is_young(now_ns))
    }

    /// Does one round. Returns when the next is due, on the monotonic clock.
    pub fn poll(&mut self) -> u64 {
        let round_ns = self.cx.system.now_ns();
        self.cx.out.requests.tick(round_ns, &mut self.cx.out.sink);
        let mut polls = false;
        if let Some(woke_ns) = self.pace.due_poll(round_ns) {
            self.look(woke_ns);
            polls = true;
        }
        let losses = self.probes.sampler.begin_round();
        if let Some(until_ns) =
            self.idleness.tick(round_ns, &mut *self.probes.sampler, &mut self.pace)
        {
            self.cx.idle_until_ns = until_ns;
        }
        self.collect_writes();
        if self.writes.len() > MANY_WRITES {
            self.pace.hurry(round_ns);
        }
        while let Some(event) = self.probes.sampler.next_event(&mut self.snapshot) {
            self.handle_writes(event.time_ns.min(round_ns));
            self.handle(event);
            // We are busy when the targets do certain things, so a poll that waited would miss those.
            let now_ns = self.cx.system.now_ns();
            if !polls && self.pace.is_poll_due_while_busy(now_ns) {
                self.look(now_ns);
                polls = true;
            }
        }
        self.handle_writes(round_ns);
        if losses.samples > 0 {
            self.cx.out.event(Event::Lost(losses.samples));
        }
        let now_ns = self.cx.system.now_ns();
        if losses.events {
            self.resynchronise(now_ns);
        }
        if now_ns >= self.next_expiry_ns {
            stackbraid_cache::expire();
            let running = self.targets.values_mut().filter(|target| target.is_running());
            running.for_each(|target| target.update_plan(&mut self.probes));
            self.next_expiry_ns = now_ns + EXPIRE_EVERY_NS;
        }
        let mut due_ns = u64::MAX;
        for target in self.targets.values_mut() {
            due_ns = due_ns.min(target.tick(&mut self.probes, &mut self.cx));
            if polls && target.poll_waits(&self.probes, &mut self.cx) {
                self.pace.note_new_wait(now_ns);
            }
            if target.is_young(now_ns) && !target.is_running() {
                // Its runtime may start at any moment.
                self.pace.hurry(now_ns);
            }
            pass_files(target, &self.debug_thread);
        }
        if polls {
            self.pace.polled(self.cx.system.now_ns());
            self.ease_off(now_ns);
            let all_idle = self.targets.values().all(|target| target.is_idle(now_ns));
            self.idleness.polled(all_idle, now_ns, &mut *self.probes.sampler, &mut self.pace);
        }
        if now_ns >= self.next_exchange_ns
            && let Some(debug_thread) = &self.debug_thread
        {
            debug_thread.exchange(&self.cx.loader.binaries, &mut self.cx.out);
            self.next_exchange_ns = next_check(self.start_ns(), now_ns, EXCHANGE_EVERY_NS);
        }
        losses.warnings.into_iter().for_each(|warning| self.cx.loader.warn(warning));
        self.cx.out.warn(self.cx.loader.warnings.drain(..));
        self.cx.own_share = self.pace.end_round(round_ns..self.cx.system.now_ns());
        self.probes.sampler.end_round().min(self.pace.next_round_ns(now_ns)).min(due_ns)
    }

    fn look(&mut self, woke_ns: u64) {
        self.targets.values_mut().for_each(|target| target.look(woke_ns, &self.probes, &self.cx));
    }

    /// A file that becomes readable when the next round should begin early.
    pub fn alarm(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        self.probes.sampler.alarm()
    }

    /// Yields the samples and waits that have been seen, which otherwise come up to a second late.
    pub fn flush_waits(&mut self) {
        self.targets.values_mut().for_each(|target| target.flush(&self.probes, &mut self.cx));
        self.cx.out.requests.flush(&mut self.cx.out.sink);
    }

    fn ease_off(&mut self, now_ns: u64) {
        if !self.switching.is_due(now_ns) {
            return;
        }
        let mut duty = 1f64;
        for target in self.targets.values_mut() {
            let share = self.switching.affordable_share(target.take_switches(), now_ns);
            if share < 1.0 {
                target.stop_watching(
                    "a process switches threads too often to be watched",
                    &mut self.cx,
                );
            }
            duty = duty.min(share);
        }
        self.probes.sampler.set_duty(duty);
        self.switching.restart(now_ns);
    }

    fn collect_writes(&mut self) {
        let mut writes = Vec::from(std::mem::take(&mut self.writes));
        if self.probes.watchpoints.collect(&mut writes) {
            let mut counts = BTreeMap::<Pid, usize>::new();
            writes.iter().for_each(|write| *counts.entry(write.pid).or_default() += 1);
            let busiest = counts.into_iter().max_by_key(|&(_, count)| count);
            if let Some(target) = busiest.and_then(|(pid, _)| self.targets.get_mut(&pid)) {
                target.stop_watching("a collector ran too often to be watched", &mut self.cx);
            }
            self.targets.values_mut().for_each(|target| target.writes_lost(&mut self.cx));
        }
        writes.sort_by_key(|write| write.time_ns);
        self.writes = writes.into();
    }

    fn handle_writes(&mut self, until_ns: u64) {
        while let Some(write) = self.writes.pop_front_if(|write| write.time_ns <= until_ns) {
            if let Some(target) = self.targets.get_mut(&write.pid) {
                target.written(&write, &mut self.cx);
            }
        }
    }

    fn handle(&mut self, Captured { pid, tid, time_ns, kind }: Captured) {
        if pid == std::process::id() {
            return;
        }
        if let EventKind::Started { .. }
        | EventKind::Ended
        | EventKind::Exec
        | EventKind::Mapped(_) = kind
        {
            self.pace.note_change(time_ns);
        }
        if let EventKind::Started { parent } = kind
            && parent != pid
            && !self.follows(pid)
        {
            self.forked(Process(pid), parent);
        }
        let (probes, cx) = (&mut self.probes, &mut self.cx);
        let Some(target) = self.targets.get_mut(&pid) else {
            if matches!(kind, EventKind::Sampled(_)) {
                cx.out.event(Event::Lost(1));
            }
            return;
        };
        let mut is_urgent = false;
        match kind {
            EventKind::Sampled(cpu) => {
                is_urgent = target.sampled((tid, time_ns, cpu), &self.snapshot, probes, cx);
            }
            EventKind::Queued { wait, wall_ns } => {
                is_urgent =
                    target.queued((tid, time_ns, wall_ns), wait, &self.snapshot, probes, cx);
            }
            EventKind::FellAsleep => {
                is_urgent = target.fell_asleep((tid, time_ns), &self.snapshot, probes, cx);
            }
            EventKind::Paused { wall_ns } => target.paused(tid, wall_ns),
            EventKind::Triggered(at) => {
                is_urgent = target.triggered((tid, time_ns, at), &self.snapshot, probes, cx);
            }
            EventKind::Touched { page, bytes } => {
                is_urgent =
                    target.touched((tid, time_ns), (page, bytes), &self.snapshot, probes, cx);
            }
            EventKind::Started { .. } => {
                // A thread that takes over its process's id, in `exec`, has a past.
                let is_new = tid != pid || !target.has_threads();
                target.thread_started(tid, time_ns, is_new, cx);
            }
            EventKind::Exec => {
                target.end_requests(cx);
                pass_files(target, &self.debug_thread);
                target.exec(time_ns, cx);
            }
            EventKind::Mapped(mapping) => target.mapped(mapping, time_ns, probes, cx),
            EventKind::MayHaveMapped => target.may_have_mapped(probes, cx),
            EventKind::Renamed(name) => target.renamed(tid, name),
            EventKind::Ended => {
                target.thread_ended(tid, time_ns, cx);
                if !target.has_threads() {
                    target.end_requests(cx);
                    self.exited(pid, time_ns);
                }
            }
        }
        if is_urgent {
            self.pace.note_new_code(self.cx.system.now_ns());
        }
    }

    fn forked(&mut self, child: Process, parent: Pid) {
        let parent = self.targets.get(&parent);
        let program = match parent {
            Some(parent) => parent.program().forked(child),
            None => self.cx.system.program(child).with_mappings(&mut self.cx.loader),
        };
        let target = Target::new(child, program, Origin::Forked(parent), self.wanted, &mut self.cx);
        self.targets.insert(child.0, target);
    }

    fn exited(&mut self, pid: Pid, time_ns: u64) {
        if let Some(mut target) = self.targets.remove(&pid) {
            pass_files(&mut target, &self.debug_thread);
            target.finish(time_ns, &mut self.cx);
        }
    }

    /// Lists the processes, their threads and their mappings, for when events about them were not seen.
    fn resynchronise(&mut self, time_ns: u64) {
        let cx = &mut self.cx;
        if self.settings.subprocesses {
            let families = self.targets.keys().flat_map(|&pid| cx.system.family(Process(pid)));
            for process in families.collect::<Vec<_>>() {
                self.targets.entry(process.0).or_insert_with(|| {
                    Target::new(process, cx.system.program(process), Origin::Found, self.wanted, cx)
                });
            }
        }
        self.targets.values_mut().for_each(|target| target.resynchronise(time_ns, cx));
        let empty = self.targets.iter().filter(|(_, target)| !target.has_threads());
        for pid in empty.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            self.exited(pid, time_ns);
        }
    }

    /// Ends the recording. `reason` says why, as a clause.
    pub fn finish(mut self, reason: &str) -> S {
        self.poll();
        let now_ns = self.cx.system.now_ns();
        while let Some(&pid) = self.targets.keys().next() {
            self.exited(pid, now_ns);
        }
        let Recording { mut loader, mut out, .. } = self.cx;
        out.requests.flush(&mut out.sink);
        out.warn(loader.warnings.drain(..));
        drop(self.probes);
        if let Some(debug_thread) = self.debug_thread {
            debug_thread.finish(&loader.binaries, &mut out);
        }
        out.event(Event::End(End {
            duration_ns: now_ns - out.start_ns,
            reason: reason.to_owned(),
        }));
        out.sink
    }
}

fn pass_files(target: &mut Target, debug_thread: &Option<DebugThread>) {
    if let Some(debug_thread) = debug_thread
        && let Some(request) = target.take_files()
    {
        debug_thread.examine(request);
    }
}
