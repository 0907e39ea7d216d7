//! The backend that needs no privilege. It finds threads and children by polling, and holds a
//! running thread only while it copies it.

mod stop;
mod sys;
mod x86_64;

use std::collections::{BTreeMap, VecDeque};

use stackbraid_process::{Backoff, Process, Sleep, ThreadWatch, now_ns};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Pid, Snapshot, Tid};

pub use self::stop::{StopError, Tracer, on_tracing_thread, spawn_bystander};
use crate::{Event, EventKind, Losses, Sampler, Settings, StackEnds, copy};

/// Threads and children are looked for at least this often, whatever the rate.
const LONGEST_ROUND_NS: u64 = 10_000_000;

/// Samples by ptrace.
pub struct Ptrace {
    settings: Settings,
    tracer: Tracer,
    processes: BTreeMap<Pid, Followed>,
    events: VecDeque<Event>,
    due: Vec<(Pid, Tid)>,
    losses: Losses,
    refusal_reported: bool,
    next_tick_ns: u64,
    next_round_ns: u64,
}

struct Followed {
    plan: CapturePlan,
    program: Option<Program>,
    threads: BTreeMap<Tid, Watched>,
}

struct Watched {
    watch: ThreadWatch,
    backoff: Backoff,
    /// The thread's CPU time up to which samples have been given weight.
    sampled_ns: u64,
}

/// What tells one program of a process from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Program {
    stack_start: Address,
    random_at: Address,
    random: u64,
}

impl Program {
    fn of(process: Process) -> Option<Self> {
        let random_at = process.random_bytes_address()?;
        let random = process.memory().word(random_at)?;
        Some(Self { stack_start: process.stack_start()?, random_at, random })
    }

    fn runs_in(self, process: Process) -> bool {
        process.memory().word(self.random_at) == Some(self.random)
    }
}

impl Ptrace {
    /// Checks that the root process may be traced, without stopping it.
    pub fn attach(settings: Settings) -> Result<Self, StopError> {
        Tracer::check(settings.root)?;
        if settings.launched && settings.subprocesses {
            // A daemon's parent is gone before the next poll, so have orphans handed to us.
            let _ = nix::sys::prctl::set_child_subreaper(true);
        }
        let mut ptrace = Self {
            settings,
            tracer: Tracer::new(settings.launched.then_some(settings.root.0)),
            processes: BTreeMap::new(),
            events: VecDeque::new(),
            due: Vec::new(),
            losses: Losses::default(),
            refusal_reported: false,
            next_tick_ns: now_ns(),
            next_round_ns: 0,
        };
        for process in settings.processes() {
            ptrace.follow(process, process.0, false);
        }
        ptrace.events.clear();
        Ok(ptrace)
    }

    fn report(&mut self, pid: Pid, tid: Tid, kind: EventKind) {
        self.events.push_back(Event { pid, tid, time_ns: now_ns(), kind });
    }

    fn follow(&mut self, process: Process, parent: Pid, is_new: bool) {
        let program = Program::of(process);
        let forked_from = self.processes.iter().find(|(_, other)| other.program == program);
        let (parent, plan) =
            forked_from.map_or((parent, None), |(&pid, other)| (pid, Some(other.plan.clone())));
        self.report(process.0, process.0, EventKind::Started { parent });
        if plan.is_none() {
            self.report(process.0, process.0, EventKind::Exec);
        }
        let followed =
            Followed { plan: plan.unwrap_or_default(), program, threads: BTreeMap::new() };
        self.processes.insert(process.0, followed);
        self.list_threads(process, is_new);
    }

    fn list_threads(&mut self, process: Process, are_new: bool) {
        for tid in process.threads() {
            let Some(followed) = self.processes.get_mut(&process.0) else { return };
            if !followed.threads.contains_key(&tid)
                && let Ok(watch) = ThreadWatch::open(process, tid)
                && let Some(schedule) = watch.schedule()
            {
                let sampled_ns = if are_new { 0 } else { schedule.cpu_ns };
                followed
                    .threads
                    .insert(tid, Watched { watch, backoff: Backoff::default(), sampled_ns });
                self.report(process.0, tid, EventKind::Started { parent: process.0 });
            }
        }
    }

    fn adopt_children(&mut self, parent: Process, tid: Tid) {
        for child in parent.children_of(tid).into_iter().map(Process) {
            if child.0 != std::process::id() && !self.processes.contains_key(&child.0) {
                if child.is_alive() {
                    self.follow(child, parent.0, true);
                } else if child != self.settings.root && parent.0 == std::process::id() {
                    sys::reap(child.0);
                }
            }
        }
    }

    /// Notices an `exec`, and says whether there was one.
    fn check_program(&mut self, process: Process) -> bool {
        let Some(followed) = self.processes.get_mut(&process.0) else { return false };
        if followed.program.is_some_and(|program| program.runs_in(process)) {
            return false;
        }
        if let Some(program) = Program::of(process) {
            (followed.program, followed.plan) = (Some(program), CapturePlan::default());
            self.report(process.0, process.0, EventKind::Exec);
        } else if !process.is_alive() {
            // The first thread was reported even if it was gone before it could be watched.
            let threads = self
                .processes
                .remove(&process.0)
                .into_iter()
                .flat_map(|gone| gone.threads.into_keys());
            for tid in threads.chain([process.0]) {
                self.report(process.0, tid, EventKind::Ended);
            }
        }
        true
    }

    fn poll(&mut self, process: Process, is_tick: bool) {
        self.check_program(process);
        let Some(followed) = self.processes.get_mut(&process.0) else { return };
        let (mut active, mut gone, crowd) = (Vec::new(), Vec::new(), followed.threads.len());
        for (&tid, thread) in &mut followed.threads {
            if !thread.backoff.is_due(crowd) {
                continue;
            }
            match thread.watch.schedule().zip(thread.watch.sleep()) {
                Some((schedule, sleep)) => {
                    if sleep == Sleep::Awake && is_tick {
                        self.due.push((process.0, tid));
                    }
                    if thread.backoff.note(schedule, sleep == Sleep::Awake) {
                        active.push(tid);
                    }
                }
                None if thread.watch.schedule().is_none() => gone.push(tid),
                None => {}
            }
        }
        followed.threads.retain(|tid, _| !gone.contains(tid));
        if process.thread_count() != followed.threads.len() {
            self.list_threads(process, true);
        }
        for tid in gone {
            self.report(process.0, tid, EventKind::Ended);
        }
        for tid in active.into_iter().filter(|_| self.settings.subprocesses).collect::<Vec<_>>() {
            self.adopt_children(process, tid);
        }
    }

    fn sample(&mut self, process: Process, tid: Tid, snapshot: &mut Snapshot) -> Option<Event> {
        let followed = self.processes.get_mut(&process.0)?;
        let thread = followed.threads.get_mut(&tid)?;
        thread.watch.sleep().filter(|&sleep| sleep == Sleep::Awake)?;
        let main = followed.program?.stack_start;
        let copied = self.tracer.while_stopped(process.0, tid, |registers, thread_pointer| {
            // Only now are the totals up to date. A thread that only waited for a CPU has no sample due.
            let cpu_ns = thread.watch.schedule()?.cpu_ns.saturating_sub(thread.sampled_ns);
            (cpu_ns >= self.settings.period_ns / 4).then(|| {
                copy(
                    &followed.plan,
                    &process.memory(),
                    registers,
                    StackEnds { thread_pointer, main },
                    snapshot,
                );
                cpu_ns
            })
        });
        let cpu_ns = match copied {
            Ok(cpu_ns) => cpu_ns?,
            Err(StopError::Gone) => return None,
            Err(error) => {
                self.losses.samples += 1;
                if !matches!(error, StopError::Slow)
                    && !std::mem::replace(&mut self.refusal_reported, true)
                {
                    self.losses.warnings.push(error.to_string());
                }
                return None;
            }
        };
        thread.sampled_ns += cpu_ns;
        let event =
            Event { pid: process.0, tid, time_ns: now_ns(), kind: EventKind::Sampled { cpu_ns } };
        // Once the process is gone, the copy is still of the program that we knew.
        let replaced = self.check_program(process) && self.processes.contains_key(&process.0);
        (!replaced).then_some(event)
    }
}

impl Sampler for Ptrace {
    fn set_plan(&mut self, process: Process, plan: &CapturePlan) {
        if let Some(followed) = self.processes.get_mut(&process.0) {
            followed.plan.clone_from(plan);
        }
    }

    fn begin_round(&mut self) -> Losses {
        self.tracer.release_stragglers();
        let (now, period) = (now_ns(), self.settings.period_ns);
        let is_tick = now >= self.next_tick_ns;
        if is_tick || now >= self.next_round_ns {
            for pid in self.processes.keys().copied().collect::<Vec<_>>() {
                self.poll(Process(pid), is_tick);
            }
            if self.settings.launched && self.settings.subprocesses {
                self.adopt_children(Process(std::process::id()), std::process::id());
            }
            self.next_round_ns = now + LONGEST_ROUND_NS.max(period.min(2 * LONGEST_ROUND_NS));
        }
        if is_tick {
            // Jitter keeps the samples out of step with periodic work.
            self.next_tick_ns = self.next_tick_ns.max(now - period.min(now))
                + period * 3 / 4
                + fastrand::u64(..=period / 2);
        }
        std::mem::take(&mut self.losses)
    }

    fn next_event(&mut self, snapshot: &mut Snapshot) -> Option<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Some(event);
            }
            let (pid, tid) = self.due.pop()?;
            if let Some(event) = self.sample(Process(pid), tid, snapshot) {
                return Some(event);
            }
        }
    }

    fn next_round_ns(&self) -> u64 {
        // However high the rate, the target runs for a while between two stops.
        self.next_tick_ns.max(self.tracer.rested_ns()).min(self.next_round_ns)
    }

    fn reports_mappings(&self) -> bool {
        false
    }
}
