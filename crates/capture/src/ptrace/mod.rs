//! The backend that needs no privilege. It finds threads and children by polling, and holds a
//! running thread only while it copies it.

mod family;
mod stop;
mod sys;
mod thread;
mod timer;
mod transfers;
mod x86_64;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use stackbraid_process::{Backoff, Process, ThreadFiles, now_ns};
use stackbraid_snapshot::{CapturePlan, Pid, Snapshot, Tid};

use self::family::Program;
pub use self::stop::{StopError, Tracer, on_tracing_thread, spawn_bystander};
pub use self::thread::Tracee;
use self::thread::{Attempt, Request};
use self::timer::Timer;
use self::transfers::FAST_POLL_EVERY_NS;
use crate::{Event, EventKind, Losses, Sampler, Settings};

/// Threads and children are looked for at least this often, whatever the rate.
const LONGEST_ROUND_NS: u64 = 10_000_000;
/// A sleep ends up to 50 µs late by the kernel's own slack. Well past that, we waited for a CPU.
const LATE_NS: u64 = 150_000;
const MAX_LATE_TICKS: u32 = 3;
/// A child calls `exec` sooner than this, and a set-user-ID program loses its rights if it is held then.
const BEFORE_EXEC_CPU_NS: u64 = 2_000_000;
const WITHHELD: &str = "some samples were not taken, since stopping a thread would have cut its large \
                        blocking writes short; their time is shown as not seen. eBPF needs no stop";

/// Samples by ptrace.
pub struct Ptrace {
    settings: Settings,
    tracer: Tracer,
    processes: BTreeMap<Pid, Followed>,
    /// The root's program if the root is a fork: processes that are not its descendants run it too.
    shared_program: Option<Program>,
    /// The last id that the kernel had given out, two rounds ago and one.
    last_ids: [Pid; 2],
    events: VecDeque<Event>,
    due: Vec<(Pid, Tid)>,
    losses: Losses,
    /// What the user has been told already.
    warned: BTreeSet<String>,
    refusal_reported: bool,
    /// The threads that are polled fast, and when that is next due.
    fast_polled: BTreeSet<(Pid, Tid)>,
    next_fast_poll_ns: u64,
    next_tick_ns: u64,
    next_round_ns: u64,
    next_search_ns: u64,
    late_ticks: u32,
    may_use_timers: bool,
}

struct Followed {
    plan: CapturePlan,
    program: Option<Program>,
    /// It runs the program of the process that forked it.
    is_fork: bool,
    has_runtime: bool,
    threads: BTreeMap<Tid, Watched>,
}

struct Watched {
    tracee: Tracee,
    backoff: Backoff,
    /// What samples it in our place, since it must not be stopped.
    timer: Option<Timer>,
    /// The thread's CPU time up to which samples have been given weight.
    sampled_ns: u64,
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
            shared_program: settings.root.is_fork().then(|| Program::of(settings.root)).flatten(),
            last_ids: [Process::last_id().unwrap_or(0); 2],
            events: VecDeque::new(),
            due: Vec::new(),
            losses: Losses::default(),
            warned: BTreeSet::new(),
            refusal_reported: false,
            fast_polled: BTreeSet::new(),
            next_fast_poll_ns: 0,
            next_tick_ns: now_ns(),
            next_round_ns: 0,
            next_search_ns: 0,
            late_ticks: 0,
            may_use_timers: true,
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

    fn warn(&mut self, warning: String) {
        if self.warned.insert(warning.clone()) {
            self.losses.warnings.push(warning);
        }
    }

    /// Whether to sample now. If we had to wait for our CPU, the target may have given it up at a
    /// system call, where it would then be found too often. So a late tick is put off a little.
    fn is_tick(&mut self, now_ns: u64) -> bool {
        let due_ns = self.next_tick_ns.max(self.tracer.rested_ns());
        if now_ns < due_ns {
            return false;
        }
        if now_ns > due_ns + LATE_NS && self.late_ticks < MAX_LATE_TICKS {
            self.late_ticks += 1;
            self.next_tick_ns = now_ns + fastrand::u64(LATE_NS..2 * LATE_NS);
            return false;
        }
        self.late_ticks = 0;
        true
    }

    fn poll_fast(&mut self) {
        self.fast_polled.retain(|(pid, tid)| {
            let Some(followed) = self.processes.get_mut(pid) else { return false };
            let Some(Watched { tracee, .. }) = followed.threads.get_mut(tid) else { return false };
            tracee.poll(&followed.plan, &mut self.tracer).is_some() && tracee.needs_fast_polling()
        });
        self.next_fast_poll_ns = now_ns() + FAST_POLL_EVERY_NS;
    }

    /// Copies a thread that is due. Returns the CPU time that the copy stands for.
    fn copy(&mut self, process: Process, tid: Tid, snapshot: &mut Snapshot) -> Option<u64> {
        let (followed, period_ns) = (self.processes.get_mut(&process.0)?, self.settings.period_ns);
        let Watched { tracee, sampled_ns, timer, .. } = followed.threads.get_mut(&tid)?;
        // A child may make one large write and exit, with no sign before it.
        if timer.is_none()
            && !followed.has_runtime
            && process != self.settings.root
            && self.may_use_timers
        {
            let opened = Timer::open(tid, period_ns);
            self.may_use_timers = !opened
                .as_ref()
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
            *timer = opened.ok();
        }
        if let Some(timer) = timer {
            *sampled_ns = tracee.watch.schedule()?.cpu_ns;
            return timer.next(snapshot).then(|| {
                self.due.push((process.0, tid));
                period_ns
            });
        }
        let is_new_fork = followed.is_fork && tid == process.0;
        if is_new_fork && tracee.watch.schedule()?.cpu_ns < BEFORE_EXEC_CPU_NS {
            return None;
        }
        let (plan, main) = (&followed.plan, followed.program?.stack_start);
        let request = Request {
            plan,
            main,
            least_cpu_ns: *sampled_ns + period_ns / 4,
            snapshot,
            then: &mut |_| {},
        };
        let attempt = tracee.try_copy(&mut self.tracer, request);
        if tracee.needs_fast_polling() {
            self.fast_polled.insert((process.0, tid));
        }
        match attempt {
            Ok(Attempt::Copied(total_ns)) => {
                return Some(total_ns - std::mem::replace(sampled_ns, total_ns));
            }
            Ok(Attempt::Later) | Err(StopError::Gone) => {}
            Ok(Attempt::Withheld) => {
                // Its next sample must not stand for this time, which was spent elsewhere.
                *sampled_ns = tracee.watch.schedule()?.cpu_ns;
                if !followed.has_runtime {
                    *timer = Timer::open(tid, period_ns).ok();
                }
                self.losses.samples += 1;
                if !timer.as_ref().is_some_and(|timer| timer.sees_kernel) {
                    self.warn(WITHHELD.to_owned());
                }
            }
            Err(error) => {
                self.losses.samples += 1;
                if !matches!(error, StopError::Slow)
                    && !std::mem::replace(&mut self.refusal_reported, true)
                {
                    self.warn(error.to_string());
                }
            }
        }
        None
    }

    fn sample(&mut self, process: Process, tid: Tid, snapshot: &mut Snapshot) -> Option<Event> {
        let kind = EventKind::Sampled { cpu_ns: self.copy(process, tid, snapshot)? };
        let event = Event { pid: process.0, tid, time_ns: now_ns(), kind };
        // Once the process is gone, the copy is still of the program that we knew.
        let replaced = self.check_program(process) && self.processes.contains_key(&process.0);
        (!replaced).then_some(event)
    }
}

impl Sampler for Ptrace {
    fn set_plan(&mut self, process: Process, plan: &CapturePlan) {
        if let Some(followed) = self.processes.get_mut(&process.0) {
            followed.plan.clone_from(plan);
            followed.has_runtime = true;
            followed.threads.values_mut().for_each(|thread| thread.timer = None);
        }
    }

    fn begin_round(&mut self) -> Losses {
        self.tracer.release_pending();
        let (now, period) = (now_ns(), self.settings.period_ns);
        let is_tick = self.is_tick(now);
        if is_tick || now >= self.next_round_ns {
            // This comes first, since a daemon is known by a relative that may have exited.
            if self.settings.subprocesses && !self.settings.launched && now >= self.next_search_ns {
                self.next_search_ns = now + LONGEST_ROUND_NS / 2;
                self.adopt_orphans();
            }
            for pid in self.processes.keys().copied().collect::<Vec<_>>() {
                self.poll(Process(pid), is_tick);
            }
            if self.settings.launched && self.settings.subprocesses {
                self.adopt_children(Process(std::process::id()), std::process::id());
            }
            self.next_round_ns = now + LONGEST_ROUND_NS.max(period.min(2 * LONGEST_ROUND_NS));
        }
        if now >= self.next_fast_poll_ns {
            self.poll_fast();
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
        let next_ns = self.next_tick_ns.max(self.tracer.rested_ns()).min(self.next_round_ns);
        if self.fast_polled.is_empty() { next_ns } else { next_ns.min(self.next_fast_poll_ns) }
    }

    fn reports_mappings(&self) -> bool {
        false
    }
}
