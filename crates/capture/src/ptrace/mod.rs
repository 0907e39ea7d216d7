//! The backend that needs no privilege. It finds threads and children by polling, and holds a
//! running thread only while it copies it.

mod calls;
mod children;
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
mod family;
mod pause;
mod stop;
mod switches;
mod sys;
mod thread;
mod timer;
mod transfers;
mod watched;
mod whole;

use std::collections::BTreeSet;

use stackbraid_process::{LiveMemory, Process, Schedule, Sleep, ThreadFiles, now_ns};
use stackbraid_snapshot::{Address, CapturePlan, Pid, Snapshot, Tid};

use self::family::Family;
pub use self::stop::{StopError, Tracer, on_tracing_thread, spawn_bystander};
pub use self::thread::Tracee;
use self::thread::{Attempt, Request};
use self::transfers::FAST_POLL_EVERY_NS;
use self::watched::{Tick, Timers};
pub use self::whole::{Copied, CopyError, WholeProcess};
use crate::{Event, EventKind, Losses, Sampler, Settings, Ticks, Wait};

/// Threads and children are looked for at least this often, whatever the rate.
const LONGEST_ROUND_NS: u64 = 10_000_000;
const MAX_TICKS_IN_ROUND: u32 = 4;
/// Ticks find a running thread by chance. It is rare that it runs for this many periods unfound.
const MAX_PERIODS_IN_SAMPLE: u64 = 6;
/// A child calls `exec` sooner than this, and a set-user-ID program loses its rights if it is held then.
const BEFORE_EXEC_CPU_NS: u64 = 2_000_000;
/// A read of one word that takes longer has waited for the process's `mmap_lock`.
const SLOW_READ_NS: u64 = 50_000;
const WITHHELD: &str = "some samples were not taken, since stopping a thread would have cut its large \
                        blocking writes short; their time is shown as not seen. eBPF needs no stop";

/// Samples by ptrace.
pub struct Ptrace {
    settings: Settings,
    tracer: Tracer,
    family: Family,
    timers: Timers,
    ticks: Ticks,
    /// Those that have come in the middle of this round.
    late_ticks: u32,
    /// When the next tick would be, had none been put off.
    planned_tick_ns: u64,
    last_tick_ns: u64,
    /// The mean time between the latest ticks.
    real_period_ns: u64,
    refusal_reported: bool,
    /// The threads that are polled fast, and when that is next due.
    fast_polled: BTreeSet<(Pid, Tid)>,
    next_fast_poll_ns: u64,
    next_round_ns: u64,
    next_search_ns: u64,
}

impl Ptrace {
    /// Checks that the root process may be traced, without stopping it.
    pub fn attach(settings: Settings) -> Result<Self, StopError> {
        Tracer::check(settings.root)?;
        Ok(Self {
            settings,
            tracer: Tracer::new(settings.launched.then_some(settings.root.0)),
            family: Family::new(settings),
            timers: Timers::default(),
            ticks: Ticks::default(),
            late_ticks: 0,
            planned_tick_ns: 0,
            last_tick_ns: now_ns(),
            real_period_ns: settings.period_ns,
            refusal_reported: false,
            fast_polled: BTreeSet::new(),
            next_fast_poll_ns: 0,
            next_round_ns: 0,
            next_search_ns: 0,
        })
    }

    fn tick(&mut self, now_ns: u64) -> Option<Tick> {
        if !self.ticks.is_due(now_ns) {
            return None;
        }
        let longest_ns = self.longest_sample_ns();
        let since_ns = now_ns - std::mem::replace(&mut self.last_tick_ns, now_ns);
        self.real_period_ns = (15 * self.real_period_ns + since_ns.min(longest_ns)) / 16;
        let (period_ns, overdue_ns) = (self.real_period_ns, 2 * self.settings.period_ns);
        Some(Tick { woke_ns: self.ticks.due_ns, period_ns, overdue_ns, longest_ns })
    }

    /// Does all that is due.
    fn poll_all(&mut self) {
        self.tracer.release_pending();
        let (now, period) = (now_ns(), self.settings.period_ns);
        let tick = self.tick(now);
        if tick.is_some() || now >= self.next_round_ns {
            // This comes first, since a daemon is known by a relative that may have exited.
            if self.settings.subprocesses && !self.settings.launched && now >= self.next_search_ns {
                self.next_search_ns = now + LONGEST_ROUND_NS / 2;
                self.family.adopt_orphans();
            }
            for pid in self.family.processes.keys().copied().collect::<Vec<_>>() {
                self.poll(Process(pid), tick);
            }
            if self.settings.launched && self.settings.subprocesses {
                self.family.adopt_children(Process(std::process::id()), std::process::id());
            }
            self.family.adopt_unlisted_children(self.settings.launched);
            self.next_round_ns =
                now + LONGEST_ROUND_NS.max((period * 3 / 2).min(2 * LONGEST_ROUND_NS));
        }
        self.family.report_unseen_mappings(now);
        if now >= self.next_fast_poll_ns {
            self.poll_fast();
        }
        if tick.is_some() {
            // Jitter keeps the samples out of step with periodic work.
            self.planned_tick_ns = self.planned_tick_ns.max(now - period.min(now))
                + fastrand::u64(period / 2..=period * 3 / 2);
            // However high the rate, the target runs for a while between two stops.
            self.ticks.due_ns = self.planned_tick_ns.max(self.tracer.rested_ns());
        }
    }

    fn poll_fast(&mut self) {
        self.fast_polled.retain(|(pid, tid)| {
            let Some(followed) = self.family.processes.get_mut(pid) else { return false };
            let Some(thread) = followed.threads.get_mut(tid) else { return false };
            thread.tracee.poll(followed.plan.as_ref(), &mut self.tracer).is_some()
                && thread.tracee.needs_fast_polling()
        });
        self.next_fast_poll_ns = now_ns() + FAST_POLL_EVERY_NS;
    }

    /// Polls a process's threads, and at a tick copies each that is awake at once, before it moves on.
    fn poll(&mut self, process: Process, tick: Option<Tick>) {
        // Reading memory waits while a thread forks, and then no tick would find one doing that.
        // So where there is a plan, the program is checked only once a thread has been found awake.
        let has_plan = self.family.processes.get(&process.0).is_some_and(|it| it.plan.is_some());
        if !has_plan {
            self.family.check_program(process);
        }
        let Some(followed) = self.family.processes.get_mut(&process.0) else { return };
        let timers = followed.threads.values_mut().filter_map(|thread| thread.timer.as_mut());
        timer::collect(timers, &mut followed.libraries);
        let threads =
            followed.threads.values_mut().map(|it| (&mut it.backoff, &it.tracee.watch as _));
        followed.crowd.rouse(now_ns(), || process.cpu_ns(), threads);
        let (crowd, mut active, mut gone) = (followed.threads.len(), Vec::new(), Vec::new());
        let due = followed
            .threads
            .iter_mut()
            .filter_map(|(&tid, thread)| thread.backoff.is_due(crowd).then_some(tid));
        for tid in due.collect::<Vec<_>>() {
            match self.poll_thread(process, tid, tick) {
                Activity::Active => active.push(tid),
                Activity::Gone => gone.push(tid),
                Activity::Idle => {}
            }
        }
        self.family.update(process, &active, gone);
        if has_plan {
            self.family.check_program(process);
        }
    }

    fn poll_thread(&mut self, process: Process, tid: Tid, tick: Option<Tick>) -> Activity {
        let Some(followed) = self.family.processes.get_mut(&process.0) else {
            return Activity::Idle;
        };
        let Some(thread) = followed.threads.get_mut(&tid) else { return Activity::Idle };
        let Some((schedule, sleep)) = thread.tracee.poll(followed.plan.as_ref(), &mut self.tracer)
        else {
            // The first thread's files stay until the last thread has exited.
            let is_gone = tid == process.0 && LiveMemory(tid).is_gone()
                || thread.tracee.watch.schedule().is_none();
            return if is_gone { Activity::Gone } else { Activity::Idle };
        };
        let is_active = thread.backoff.note(schedule, sleep == Sleep::Awake);
        thread.switch_cost.polled(schedule, sleep);
        // A child may make one large write and exit, with no sign before it.
        if is_active
            && thread.timer.is_none()
            && followed.plan.is_none()
            && process != self.settings.root
        {
            thread.timer = self.timers.open(tid, self.settings.period_ns);
        }
        if thread.tracee.needs_fast_polling() {
            self.fast_polled.insert((process.0, tid));
        }
        if thread.timer.is_some() {
            for (kind, snapshot) in
                std::iter::from_fn(|| thread.next_timed(schedule)).collect::<Vec<_>>()
            {
                self.family.report_copy(process, tid, kind, snapshot);
            }
        } else if let Some(tick) = tick
            && sleep == Sleep::Awake
            && !(followed.is_fork && tid == process.0 && schedule.cpu_ns < BEFORE_EXEC_CPU_NS)
        {
            // A stop puts us to sleep.
            let woke_ns = tick.woke_ns.max(self.tracer.stopped_ns());
            self.sample(process, tid, schedule, Tick { woke_ns, ..tick });
        }
        if is_active { Activity::Active } else { Activity::Idle }
    }

    /// Copies a thread that a poll has just found awake, with these totals.
    fn sample(&mut self, process: Process, tid: Tid, schedule: Schedule, tick: Tick) -> Option<()> {
        let (followed, period_ns) =
            (self.family.processes.get_mut(&process.0)?, self.settings.period_ns);
        let began_ns = now_ns();
        let program = followed.program.filter(|program| program.runs_in(process))?;
        let was_held_up = now_ns() > began_ns + SLOW_READ_NS;
        let (thread, mut snapshot) = (followed.threads.get_mut(&tid)?, Snapshot::default());
        let mut code = Vec::new();
        let request = Request {
            plan: followed.plan.as_ref(),
            main: program.stack_start,
            tick_ns: tick.woke_ns,
            snapshot: &mut snapshot,
            then: &mut |copy| code = followed.libraries.confirm(copy),
        };
        let attempt = thread.tracee.try_copy(&mut self.tracer, schedule, request);
        snapshot.code = code;
        if thread.tracee.needs_fast_polling() {
            self.fast_polled.insert((process.0, tid));
        }
        match attempt {
            Ok(Attempt::Copied { mut found, paused_ns }) => {
                // It was forking at the tick, and has gone on to wait for its child.
                if was_held_up && found.wait == Some(Wait::Asleep) {
                    found.wait = None;
                }
                for kind in thread.weigh(found, tick) {
                    self.family.report_copy(process, tid, kind, snapshot.clone());
                }
                self.family.report(process.0, tid, EventKind::Paused { wall_ns: paused_ns });
            }
            Ok(Attempt::Later) | Err(StopError::Gone) => {}
            Ok(Attempt::Withheld) => {
                // Other samples must not stand for this tick, which found it elsewhere.
                thread.sampled_ns = schedule.cpu_ns.min(thread.sampled_ns + tick.period_ns);
                if followed.plan.is_none() {
                    thread.timer = self.timers.open(tid, period_ns);
                }
                self.family.losses.samples += 1;
                if !thread.timer.as_ref().is_some_and(|timer| timer.sees_kernel) {
                    self.family.losses.warnings.push(WITHHELD.to_owned());
                }
            }
            Err(error) => {
                self.family.losses.samples += 1;
                if !matches!(error, StopError::Slow)
                    && !std::mem::replace(&mut self.refusal_reported, true)
                {
                    self.family.losses.warnings.push(error.to_string());
                }
            }
        }
        Some(())
    }
}

/// What a thread has done since it was last polled.
enum Activity {
    Idle,
    Active,
    Gone,
}

impl Sampler for Ptrace {
    fn set_plan(&mut self, process: Process, plan: &CapturePlan) {
        // Our user may not yet have heard of the process's next program.
        let is_exec = |event: &Event| (event.pid, &event.kind) == (process.0, &EventKind::Exec);
        if !self.family.events.iter().any(|(event, _)| is_exec(event))
            && let Some(followed) = self.family.processes.get_mut(&process.0)
        {
            followed.plan = Some(plan.clone());
            followed.threads.values_mut().for_each(|thread| thread.timer = None);
        }
    }

    fn set_thread_pointer(&mut self, process: Process, thread_pointer: Address) {
        if let Some(followed) = self.family.processes.get_mut(&process.0)
            && followed.plan.is_some()
            && let Some(first) = followed.threads.get_mut(&process.0)
        {
            first.tracee.thread_pointer = first.tracee.thread_pointer.or(thread_pointer.non_null());
        }
    }

    fn begin_round(&mut self) -> Losses {
        self.late_ticks = 0;
        self.poll_all();
        std::mem::take(&mut self.family.losses)
    }

    fn next_event(&mut self, snapshot: &mut Snapshot) -> Option<Event> {
        // We are busy when the targets do certain things, so a tick that waited would miss those.
        if self.late_ticks < MAX_TICKS_IN_ROUND && self.ticks.catch_up(now_ns()) {
            self.late_ticks += 1;
            self.poll_all();
        }
        let (event, copy) = self.family.events.pop_front()?;
        if let Some(copy) = copy {
            *snapshot = copy;
        }
        Some(event)
    }

    fn end_round(&mut self) -> u64 {
        self.ticks.catch_up(now_ns());
        let next_ns = self.ticks.due_ns.min(self.next_round_ns);
        if self.fast_polled.is_empty() { next_ns } else { next_ns.min(self.next_fast_poll_ns) }
    }

    fn longest_sample_ns(&self) -> u64 {
        MAX_PERIODS_IN_SAMPLE * self.settings.period_ns.max(LONGEST_ROUND_NS)
    }
}
