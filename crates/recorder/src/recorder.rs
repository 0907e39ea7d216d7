//! Following a family of processes, round by round.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use stackbraid_capture::{Event as Happening, EventKind, Settings, Watchpoints, Write};
use stackbraid_process::{Process, now_ns};
use stackbraid_profile::{Clock, End, Event, Sink, Start};
use stackbraid_snapshot::{Pid, Snapshot};

use crate::Error;
use crate::backend::{self, Backend};
use crate::output::Output;
use crate::pace::{Pace, next_check};
use crate::program::{Loader, Program};
use crate::sources::Sources;
use crate::switching::Switching;
use crate::target::{Shared, Target};

/// How often new code is handed to the thread that reads debug information, once a recording is old.
const EXCHANGE_EVERY_NS: u64 = 200_000_000;
/// A launched command's first names must be read before it can end, so nothing competes for this long.
const START_UP_NS: u64 = 500_000_000;

/// How to record.
#[derive(Debug, Clone)]
pub struct Options {
    /// `None` takes eBPF where it works, and ptrace elsewhere.
    pub backend: Option<Backend>,
    /// `None` takes the backend's default.
    pub rate_hz: Option<u32>,
    /// Which time to keep.
    pub clock: Clock,
    /// Whether to follow the process's descendants.
    pub subprocesses: bool,
    /// The process is our child, and waits to `exec` the command.
    pub launched: bool,
    /// Whether to find the stacks that allocate.
    pub allocations: bool,
    /// Whether a process's title keeps its command's arguments.
    pub values: bool,
    /// Where to look for debug information first; `None` if none is wanted.
    pub debug_directories: Option<Vec<std::path::PathBuf>>,
}

/// A recording in progress. It must stay on one thread, whose end lets go of any thread that
/// ptrace still holds.
pub struct Recorder<S> {
    shared: Shared,
    output: Output<S>,
    targets: BTreeMap<Pid, Target>,
    snapshot: Snapshot,
    pace: Pace,
    own_pid: Pid,
    switching: Switching,
    /// Writes to collectors that have not been handled, the earliest first.
    writes: VecDeque<Write>,
    next_exchange_ns: u64,
}

impl<S: Sink> Recorder<S> {
    /// Starts to sample a process. `sink` is called only once that has worked.
    pub fn start<E: From<Error>>(
        pid: Pid,
        options: &Options,
        sink: impl FnOnce() -> Result<S, E>,
    ) -> Result<Self, E> {
        let (root, mut loader) = (Process::open(pid).map_err(Error::from)?, Loader::default());
        let mut root_program = match options.launched {
            true => Some(Program::begun(root)),
            false => Some(Program::open(root, &mut loader)?),
        };
        let attached = backend::attach(root, options)?;
        if options.allocations && attached.backend != Backend::Ebpf {
            let reason =
                attached.fallback_reason.unwrap_or_else(|| "leave out `--backend ptrace`".into());
            return Err(Error::AllocationsNeedEbpf(reason).into());
        }
        let start_ns = now_ns();
        let mut output = Output::new(sink()?, start_ns);
        output.event(Event::Start(Start {
            unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            backend: attached.backend.name().to_owned(),
            fallback_reason: attached.fallback_reason,
            rate_hz: attached.rate_hz,
            clock: options.clock,
            allocations: options.allocations,
        }));
        let (settings, sampler) = (attached.settings, attached.sampler);
        let mut shared = Shared {
            sampler,
            watchpoints: Watchpoints::default(),
            loader,
            clock: options.clock,
            settings,
            allocations: options.allocations,
            values: options.values,
            sources: options.debug_directories.clone().map(Sources::start),
            stack: Vec::new(),
        };
        let mut targets = BTreeMap::new();
        for process in settings.processes() {
            let program =
                root_program.take().unwrap_or_else(|| Program::listed(process, &mut shared.loader));
            let mut target = Target::new(process, program, None, false, &shared, &mut output);
            target.settle(&mut shared);
            match options.launched {
                true => target.thread_started(pid, start_ns, false, &mut shared),
                false => target.resynchronise(start_ns, &mut shared, &mut output),
            }
            targets.insert(process.0, target);
        }
        Ok(Self {
            shared,
            output,
            targets,
            snapshot: Snapshot::default(),
            own_pid: std::process::id(),
            pace: Pace::new(settings.period_ns, start_ns),
            switching: Switching::default(),
            writes: VecDeque::new(),
            next_exchange_ns: if options.launched { start_ns + START_UP_NS } else { 0 },
        })
    }

    /// Where the results go.
    pub fn sink(&mut self) -> &mut S {
        &mut self.output.sink
    }

    /// When the recording began, on the monotonic clock.
    pub fn start_ns(&self) -> u64 {
        self.output.start_ns
    }

    /// Whether this process is still being followed.
    pub fn follows(&self, pid: Pid) -> bool {
        self.targets.contains_key(&pid)
    }

    /// Whether any process is left that has a runtime.
    pub fn has_runtime(&self) -> bool {
        self.targets.values().any(|target| target.program.version().is_some())
    }

    /// The same, or one that is so new that it may get one.
    pub fn has_work(&self) -> bool {
        self.has_runtime() || self.targets.values().any(|target| target.is_young(now_ns()))
    }

    /// Does one round. Returns when the next is due, on the monotonic clock.
    pub fn poll(&mut self) -> u64 {
        let round_ns = now_ns();
        let losses = self.shared.sampler.begin_round();
        self.collect_writes();
        while let Some(happening) = self.shared.sampler.next_event(&mut self.snapshot) {
            self.handle_writes(happening.time_ns.min(round_ns));
            self.handle(happening);
        }
        self.handle_writes(round_ns);
        if losses.samples > 0 {
            self.output.event(Event::Lost(losses.samples));
        }
        if losses.events {
            self.resynchronise();
        }
        let now = now_ns();
        let looks = self.pace.is_look_due(now);
        let mut due_ns = u64::MAX;
        for target in self.targets.values_mut() {
            due_ns = due_ns.min(target.upkeep(&mut self.shared, &mut self.output));
            if looks && target.look(&mut self.shared, &mut self.output) {
                self.pace.note_change(now);
            }
            if target.is_young(now) && target.program.runtime().is_none() {
                self.pace.note_youth(now);
            }
        }
        if looks {
            self.pace.looked(now_ns());
            self.ease_off(now);
        }
        if let Some(sources) = self.shared.sources.as_ref().filter(|_| now >= self.next_exchange_ns)
        {
            sources.exchange(&self.shared.loader.binaries, &mut self.output);
            self.next_exchange_ns = next_check(self.output.start_ns, now, EXCHANGE_EVERY_NS);
        }
        self.output.warn(losses.warnings.into_iter().chain(self.shared.loader.warnings.drain(..)));
        self.shared.sampler.next_round_ns().min(self.pace.next_round_ns(now)).min(due_ns)
    }

    /// Yields the waits that have been seen, which otherwise come up to a second late.
    pub fn settle_waits(&mut self) {
        self.targets.values_mut().for_each(|target| target.settle_waits(&mut self.output));
    }

    fn ease_off(&mut self, now_ns: u64) {
        if !self.switching.is_due(now_ns) {
            return;
        }
        let mut duty = 1f64;
        for target in self.targets.values_mut() {
            let share = self.switching.affordable_share(target.take_switches(), now_ns);
            if let Some(heap) = target.heap().filter(|_| share < 1.0) {
                heap.stop_watching(
                    "a process switches threads too often to be watched",
                    &mut self.shared,
                    &mut self.output,
                );
            }
            duty = duty.min(share);
        }
        self.shared.sampler.set_duty(duty);
        self.switching.restart(now_ns);
    }

    fn collect_writes(&mut self) {
        let mut writes = Vec::from(std::mem::take(&mut self.writes));
        if self.shared.watchpoints.collect(&mut writes) {
            let mut counts = BTreeMap::<Pid, usize>::new();
            writes.iter().for_each(|write| *counts.entry(write.pid).or_default() += 1);
            let busiest = counts.into_iter().max_by_key(|&(_, count)| count);
            if let Some(heap) = busiest.and_then(|(pid, _)| self.targets.get_mut(&pid)?.heap()) {
                let reason = "a collector ran too often to be watched";
                heap.stop_watching(reason, &mut self.shared, &mut self.output);
            }
            self.targets.values_mut().for_each(|target| target.writes_lost(&mut self.output));
        }
        writes.sort_by_key(|write| write.time_ns);
        self.writes = writes.into();
    }

    fn handle_writes(&mut self, until_ns: u64) {
        while let Some(write) = self.writes.pop_front_if(|write| write.time_ns <= until_ns) {
            if let Some(target) = self.targets.get_mut(&write.pid) {
                target.written(&write, &mut self.shared, &mut self.output);
            }
        }
    }

    fn handle(&mut self, Happening { pid, tid, time_ns, kind }: Happening) {
        let (shared, out) = (&mut self.shared, &mut self.output);
        if pid == self.own_pid {
            return;
        }
        if !matches!(kind, EventKind::Sampled { .. }) {
            self.pace.note_change(time_ns);
        }
        if let EventKind::Started { parent } = kind
            && parent != pid
            && !self.targets.contains_key(&pid)
        {
            let (process, parent) = (Process(pid), self.targets.get(&parent));
            let program = parent.map_or_else(
                || Program::listed(process, &mut shared.loader),
                |parent| parent.program.forked(process),
            );
            let mut child = Target::new(process, program, parent, true, shared, out);
            if let Some(parent) = parent {
                child.inherit_heap(parent);
            }
            self.targets.insert(pid, child);
        }
        let Some(target) = self.targets.get_mut(&pid) else {
            if matches!(kind, EventKind::Sampled { .. }) {
                out.event(Event::Lost(1));
            }
            return;
        };
        match kind {
            EventKind::Sampled { cpu_ns } => {
                if target.sampled(tid, time_ns, cpu_ns, &self.snapshot, shared, out) {
                    self.pace.note_new_code(now_ns());
                }
            }
            EventKind::Triggered(at) => {
                if target.triggered(tid, time_ns, at, &self.snapshot, shared, out) {
                    self.pace.note_new_code(now_ns());
                }
            }
            EventKind::Started { .. } => target.thread_started(tid, time_ns, true, shared),
            EventKind::Exec => target.exec(time_ns, shared, out),
            EventKind::Mapped(mapping) => target.mapped(&mapping, shared),
            EventKind::Renamed(name) => target.renamed(tid, name),
            EventKind::Ended => {
                target.thread_ended(tid, time_ns, out);
                if !target.has_threads()
                    && let Some(target) = self.targets.remove(&pid)
                {
                    target.finish(time_ns, shared, out);
                }
            }
        }
    }

    /// Catches up after events were lost.
    fn resynchronise(&mut self) {
        let (shared, out, now) = (&mut self.shared, &mut self.output, now_ns());
        let families = self
            .targets
            .keys()
            .flat_map(|&pid| Settings { root: Process(pid), ..shared.settings }.processes());
        for process in families.collect::<Vec<_>>() {
            self.targets.entry(process.0).or_insert_with(|| {
                Target::new(
                    process,
                    Program::listed(process, &mut shared.loader),
                    None,
                    false,
                    shared,
                    out,
                )
            });
        }
        self.targets.values_mut().for_each(|target| target.resynchronise(now, shared, out));
        for (_, target) in self.targets.extract_if(.., |_, target| !target.has_threads()) {
            target.finish(now, shared, out);
        }
    }

    /// Ends the recording. `reason` says why, as a clause.
    pub fn finish(mut self, reason: &str) -> S {
        self.poll();
        let now = now_ns();
        for target in self.targets.into_values() {
            target.finish(now, &mut self.shared, &mut self.output);
        }
        self.output.warn(self.shared.loader.warnings.drain(..));
        drop(self.shared.sampler);
        if let Some(sources) = self.shared.sources {
            sources.finish(&self.shared.loader.binaries, &mut self.output);
        }
        self.output.event(Event::End(End {
            duration_ns: now - self.output.start_ns,
            reason: reason.to_owned(),
        }));
        self.output.sink
    }
}
