//! The time of a process's threads, on the CPU and off it. It works the same beside both backends.
//!
//! Each thread's `schedstat` is polled up to a hundred times a second. A waiting thread's stack is
//! captured once and reused for as long as those totals stand still. Only the GVL is read again,
//! since another thread can queue a sleeper for it.

mod fibers;
mod gvl;
mod parked;
mod shares;
mod sleeps;
mod timeline;
mod waiters;
mod waiting;

use std::collections::{BTreeMap, VecDeque};

use stackbraid_capture::{SampledCpu, Sampler, Wait, next_check};
use stackbraid_process::{Backoff, Crowd, Schedule, ThreadFiles};
use stackbraid_profile::{Activity, Clock, Quality, Weights};
use stackbraid_program::Awaited;
use stackbraid_snapshot::{Address, Snapshot, Tid};

use self::fibers::Fibers;
use self::gvl::GvlTime;
use self::parked::ParkedThreads;
use self::shares::Kind;
use self::timeline::{Polled, Span, Timeline};
use self::waiters::{Copied, Look, Off, Waiters};
use self::waiting::{Found, LONG_SLEEP_NS, Waiting};
use crate::context::{Context, Subject, ThreadStack};

/// M:N threads begin unannounced, so the runtime's list is read again after this long, or after
/// `LISTING_REST` times as long as it took.
const LIST_EVERY_NS: u64 = 20_000_000;
const LISTING_REST: u64 = 200;
/// A process that has no M:N thread starts a kernel thread for the first. The longer ago the last
/// one started, the less often the list is read, down to this.
const LIST_AT_LEAST_EVERY_NS: u64 = 1_000_000_000;
/// Only a thread that runs can change a sleeper, and the process's clock may show that a poll late.
const REFRESH_FOR_NS: u64 = 20_000_000;
/// So many are listed before their first copies. That of an unlisted thread takes up to 256 KiB.
const MANY_THREADS: usize = 32;
const MAX_SLEEP_PCS: usize = 16;

struct Thread {
    /// `None` if its waits are not kept.
    files: Option<Box<dyn ThreadFiles>>,
    backoff: Backoff,
    timeline: Timeline,
    /// When the sampler last took its stack.
    sampled_ns: u64,
    found: Option<(u64, Schedule, Found)>,
    waiting: Option<Waiting>,
}

pub struct Time {
    clock: Clock,
    threads: BTreeMap<Tid, Thread>,
    crowd: Crowd,
    /// When the threads that polls pass over were known to stand still: at the poll before, and at this one.
    still_ns: (u64, u64),
    waiters: Waiters,
    parked: ParkedThreads,
    pub fibers: Fibers,
    gvl: GvlTime,
    /// Where threads have lately slept, the latest first.
    sleep_pcs: VecDeque<Address>,
    listed_ns: u64,
    next_listing_ns: u64,
    /// When a kernel thread last began, or an M:N thread was last listed.
    changed_ns: u64,
    /// How often its threads have been given a CPU, since this was last cleared.
    pub switches: u64,
    /// The CPU time that has been written.
    pub cpu_ns: u64,
}

impl Time {
    pub fn new(clock: Clock, subject: &Subject, now_ns: u64) -> Self {
        Self {
            clock,
            threads: BTreeMap::new(),
            crowd: Crowd::default(),
            still_ns: (0, 0),
            waiters: Waiters::new(subject),
            parked: ParkedThreads::default(),
            fibers: Fibers::default(),
            gvl: GvlTime::new(now_ns),
            sleep_pcs: VecDeque::new(),
            listed_ns: 0,
            next_listing_ns: 0,
            changed_ns: 0,
            switches: 0,
            cpu_ns: 0,
        }
    }

    /// `is_new` says that the thread itself began at this time, or a moment before.
    pub fn thread_started(
        &mut self,
        tid: Tid,
        time_ns: u64,
        is_new: bool,
        subject: &Subject,
        cx: &mut Context<'_>,
    ) {
        let files = match self.clock {
            Clock::Cpu => None,
            Clock::Wall => cx.system.thread_files(subject.process, tid).unwrap_or_else(|error| {
                cx.loader.warn(format!(
                    "some threads' time off the CPU is missing, since their files in /proc can't be opened: \
                     {error}; `stackbraid doctor` says what is needed"
                ));
                None
            }),
        };
        let totals = files.as_ref().and_then(|files| files.schedule()).unwrap_or_default();
        let now_ns = cx.system.now_ns();
        let timeline = if is_new {
            let latest_ns = now_ns.saturating_sub(totals.cpu_ns + totals.queued_ns);
            Timeline::new(time_ns.min(latest_ns).max(cx.out.start_ns), Schedule::default())
        } else {
            Timeline::new(time_ns, totals)
        };
        let backoff = Backoff::default();
        self.threads.insert(
            tid,
            Thread { files, backoff, timeline, sampled_ns: 0, found: None, waiting: None },
        );
        (self.next_listing_ns, self.changed_ns) = (0, now_ns);
    }

    pub fn thread_ended(
        &mut self,
        tid: Tid,
        time_ns: u64,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) {
        self.waiters.sleepers.forget(tid);
        if let Some(Thread { files, mut timeline, .. }) = self.threads.remove(&tid) {
            let spans = match files {
                Some(files) => timeline.finish(time_ns, files.schedule(), cx.own_share),
                None => timeline.take_samples(time_ns),
            };
            self.write(tid, spans, subject, cx);
        }
        if self.threads.is_empty() {
            self.parked.write(&mut cx.out);
            self.fibers.write(&mut cx.out);
        }
    }

    /// Writes what is held of each thread, or of those whose time for that has come.
    pub fn flush(
        &mut self,
        all: bool,
        sampler: &dyn Sampler,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) {
        let (now_ns, mut threads) = (cx.system.now_ns(), std::mem::take(&mut self.threads));
        for (&tid, Thread { files, timeline, .. }) in &mut threads {
            if all || timeline.is_due(now_ns) {
                let spans = match files {
                    Some(_) => timeline.take(sampler.longest_sample_ns(), cx.own_share),
                    None => timeline.take_samples(now_ns),
                };
                self.write(tid, spans, subject, cx);
            }
        }
        self.threads = threads;
        if all {
            self.parked.write(&mut cx.out);
            self.fibers.write(&mut cx.out);
        }
    }

    fn write(&mut self, tid: Tid, spans: Vec<Span>, subject: &mut Subject, cx: &mut Context<'_>) {
        for Span { start_ns, state, weights, stack } in spans {
            self.cpu_ns += weights.cpu_ns;
            let Some(mut stack) = stack else {
                let thread = subject.thread_key(Some(tid), cx);
                cx.out.unseen(thread, start_ns, state, weights.wall_ns);
                continue;
            };
            stack.activity.state = state;
            let mut wall_ns = weights.wall_ns;
            if stack.activity.holds_gvl == Some(true) && weights.samples == 0 {
                wall_ns = self.gvl.waited(stack.ractor, wall_ns, cx.system.now_ns());
            }
            if wall_ns > 0 || weights.samples > 0 {
                stack.write(start_ns, Weights { wall_ns, ..weights }, &mut cx.out);
            }
            if wall_ns < weights.wall_ns {
                stack.activity = Activity { holds_gvl: Some(false), ..stack.activity };
                let rest = Weights { wall_ns: weights.wall_ns - wall_ns, ..weights };
                stack.write(start_ns + wall_ns, rest, &mut cx.out);
            }
        }
    }

    pub fn forget_program(&mut self, subject: &Subject, cx: &mut Context<'_>) {
        std::mem::take(&mut self.parked).write(&mut cx.out);
        std::mem::take(&mut self.fibers).write(&mut cx.out);
        self.waiters = Waiters::new(subject);
        self.threads.values_mut().for_each(|thread| thread.found = None);
    }

    /// Takes a timer sample, which was at this instruction.
    pub fn sampled(
        &mut self,
        (tid, time_ns, cpu): (Tid, u64, SampledCpu),
        pc: Address,
        stack: ThreadStack,
        cx: &mut Context<'_>,
    ) {
        let cpu_ns = cpu.ns();
        if stack.activity.holds_gvl == Some(true) {
            self.gvl.ran(stack.ractor, cpu_ns);
        }
        if let Some(thread) = self.threads.get_mut(&tid) {
            (thread.backoff, thread.sampled_ns) = (Backoff::default(), time_ns);
            let kind = Kind::Sample { is_at_switch: self.sleep_pcs.contains(&pc) };
            match cpu {
                SampledCpu::Estimated(_) => thread.timeline.sampled(time_ns, kind, stack, cpu_ns),
                SampledCpu::Switching(_) => thread.timeline.switched(time_ns, stack, cpu_ns),
            }
        } else {
            self.cpu_ns += cpu_ns;
            let weights = Weights { samples: 1, cpu_ns, wall_ns: cpu_ns, ..Weights::default() };
            stack.write(time_ns.saturating_sub(cpu_ns), weights, &mut cx.out);
        }
    }

    /// Takes a sample of a thread that waited for a CPU.
    pub fn queued(
        &mut self,
        (tid, time_ns, wall_ns): (Tid, u64, u64),
        wait: Wait,
        stack: ThreadStack,
    ) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.sampled_ns = time_ns;
            thread.timeline.sampled(time_ns, Kind::Wait(wait), stack, wall_ns);
        }
    }

    /// Takes a sample of a sleep, which stands in for one that was too short to be copied.
    pub fn fell_asleep(&mut self, tid: Tid, time_ns: u64, stack: &ThreadStack) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.sampled_ns = time_ns;
            thread.timeline.stand_in(stack);
        }
    }

    /// Takes the time for which its last sample held a thread up.
    pub fn paused(&mut self, tid: Tid, wall_ns: u64) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.timeline.paused(wall_ns);
        }
    }

    /// The first half of a poll, which copies each new wait. It must follow our waking at `woke_ns`
    /// at once, since whatever we do first changes what a thread on our CPU is found doing.
    pub fn look(
        &mut self,
        woke_ns: u64,
        sampler: &dyn Sampler,
        subject: &Subject,
        cx: &Context<'_>,
    ) {
        let (count, now_ns) = (self.threads.len(), cx.system.now_ns());
        // The process's clock may be a tick late, which is nothing beside so long a sleep.
        let is_idle = now_ns > subject.ran_ns + LONG_SLEEP_NS;
        if self.listed_ns == 0 && count >= MANY_THREADS {
            self.list(now_ns, subject, cx);
        }
        self.still_ns.0 = self.still_ns.1;
        let threads = self
            .threads
            .values_mut()
            .filter_map(|it| Some((&mut it.backoff, it.files.as_deref()?)));
        if self.crowd.rouse(now_ns, || cx.system.cpu_ns(subject.process), threads) {
            self.still_ns.1 = now_ns;
        }
        for (&tid, thread) in &mut self.threads {
            let Some(files) = thread.files.as_deref() else { continue };
            if !thread.backoff.is_due(count) {
                continue;
            }
            if let Some(Waiting { off: Off { wait: Wait::Asleep, schedule, .. }, .. }) =
                thread.waiting
                && is_idle
            {
                thread.found = Some((now_ns, schedule, Found::SameWait));
                continue;
            }
            let Some(schedule) = files.schedule() else { continue };
            let time_ns = cx.system.now_ns();
            let look =
                Look { tid, files, sampler, switches_ns: thread.timeline.began_ns()..woke_ns };
            let found = match &mut thread.waiting {
                Some(waiting) if waiting.off.schedule == schedule => waiting.look_again(&look),
                _ => look.off(schedule).map_or(Found::Running, |off| {
                    let mut snapshot = Snapshot::default();
                    match self.waiters.copy(&look, off, subject, &*cx.system, &mut snapshot) {
                        Copied::Whole(off) => {
                            let is_in_call = || files.schedule() == Some(off.schedule);
                            let awaited =
                                Awaited::in_call(&subject.program, tid, off.call, is_in_call);
                            Found::NewWait(off, snapshot, awaited)
                        }
                        Copied::TooShort => Found::TooShort(off.wait),
                        Copied::Missed => Found::Running,
                    }
                }),
            };
            thread.found = Some((time_ns, schedule, found));
        }
        if self.clock == Clock::Wall {
            self.fibers.look(&self.waiters.listed, subject, cx);
        }
    }

    /// The second half, which reads the copies once the mappings are up to date. Says whether a
    /// thread may be in a new sleep.
    pub fn poll(
        &mut self,
        sampler: &dyn Sampler,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> bool {
        let (round_ns, mut has_run, mut has_new_sleep) = (cx.system.now_ns(), false, false);
        let mut threads = std::mem::take(&mut self.threads);
        let may_have_changed = round_ns < subject.ran_ns + REFRESH_FOR_NS;
        for (&tid, thread) in &mut threads {
            let Some((time_ns, schedule, found)) = thread.found.take() else { continue };
            let stood_ns = thread.timeline.stood_still_until(self.still_ns.0);
            if let Some(ended_ns) =
                thread.timeline.slept_until(cx.idle_until_ns, schedule).or(stood_ns)
                && let Some(Waiting { stack, found_ns, .. }) = &thread.waiting
            {
                stack.seen(ended_ns.max(*found_ns), 0, &mut cx.out);
            }
            let mut polled = None;
            match found {
                Found::Running => thread.waiting = None,
                Found::TooShort(wait) => {
                    (thread.waiting, polled) = (None, Some(Polled { wait, stack: None }))
                }
                Found::SameWait if may_have_changed => {
                    if let Some((waiting, files)) =
                        thread.waiting.as_mut().zip(thread.files.as_deref())
                    {
                        waiting.refresh(tid, files, subject, cx);
                    }
                }
                Found::SameWait => {}
                Found::NewWait(off, snapshot, awaited) => {
                    let look = thread.files.as_deref().map(|files| Look {
                        tid,
                        files,
                        sampler,
                        switches_ns: 0..0,
                    });
                    let (before, is_overtaken) =
                        (thread.waiting.take(), thread.sampled_ns > time_ns);
                    thread.waiting = look.and_then(|look| {
                        self.read(
                            &look,
                            (off, snapshot, awaited),
                            (round_ns, is_overtaken),
                            subject,
                            cx,
                        )
                    });
                    if let Some((now, before)) = thread.waiting.as_mut().zip(before) {
                        now.follows(&before);
                    }
                    has_new_sleep = true;
                }
            }
            if let Some(Waiting { off, stack, .. }) = &thread.waiting {
                stack.seen(time_ns, thread.timeline.since_poll_ns(time_ns), &mut cx.out);
                polled = Some(Polled { wait: off.wait, stack: Some(stack.clone()) });
            }
            self.switches += thread.timeline.switches_since(schedule);
            let is_asleep = polled.as_ref().is_some_and(|polled| polled.wait == Wait::Asleep);
            has_run |= thread.backoff.note(schedule, !is_asleep);
            thread.timeline.polled(time_ns, schedule, polled);
        }
        self.threads = threads;
        if has_run && round_ns >= self.next_listing_ns {
            self.list(round_ns, subject, cx);
        }
        if !self.parked.is_empty() {
            self.parked.poll(has_run, subject, cx);
        }
        self.fibers.poll(subject, cx);
        self.flush(false, sampler, subject, cx);
        has_new_sleep || has_run && (!self.parked.is_empty() || self.fibers.serve_requests())
    }

    /// Whether each thread sleeps where it has long slept. A timer's loop does, though it wakes.
    pub fn is_idle(&self, now_ns: u64) -> bool {
        let is_long = |it: &Waiting| it.is_long_sleep(now_ns);
        self.threads.values().all(|thread| thread.waiting.as_ref().is_some_and(is_long))
    }

    /// Reads the runtime's list of threads, once in a round at most.
    fn list(&mut self, round_ns: u64, subject: &Subject, cx: &Context<'_>) {
        if self.listed_ns >= round_ns || subject.program.runtime().is_none() {
            return;
        }
        let began_ns = cx.system.now_ns();
        self.waiters.listed = subject.program.threads();
        self.listed_ns = cx.system.now_ns();
        self.parked.adopt(&self.waiters.listed, began_ns);
        if !self.parked.is_empty() {
            self.changed_ns = began_ns;
        }
        let rest_ns = LIST_EVERY_NS.max((self.listed_ns - began_ns) * LISTING_REST);
        self.next_listing_ns = next_check(self.changed_ns, began_ns, LIST_AT_LEAST_EVERY_NS)
            .max(self.listed_ns + rest_ns);
    }

    fn read(
        &mut self,
        look: &Look<'_>,
        (off, mut snapshot, awaited): (Off, Snapshot, Awaited),
        (round_ns, is_overtaken): (u64, bool),
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> Option<Waiting> {
        let mut reading = subject.program.read_live(&mut cx.loader, &snapshot, &mut subject.stack);
        // It may run Ruby code, as a thread that was not in our list yet.
        if reading.thread.is_none()
            && (reading.quality == Quality::Partial
                || self.next_listing_ns == 0
                || self.listed_ns >= round_ns)
            && subject.program.runtime().is_some()
        {
            self.list(round_ns, subject, cx);
            if !self.waiters.copy_once(look, off, subject, &mut snapshot) {
                return None;
            }
            reading = subject.program.read_live(&mut cx.loader, &snapshot, &mut subject.stack);
        }
        if reading.serving.needs_new_copy()
            && self.waiters.copy_once(look, off, subject, &mut snapshot)
        {
            reading = subject.program.read_live(&mut cx.loader, &snapshot, &mut subject.stack);
        }
        let pc = off.registers.pc();
        if off.call.is_some() && !self.sleep_pcs.contains(&pc) {
            self.sleep_pcs.push_front(pc);
            self.sleep_pcs.truncate(MAX_SLEEP_PCS);
        }
        subject.add_kernel_frames(&snapshot, true, cx);
        let stack = subject.attribute_wait(Some(look.tid), &reading, &awaited, is_overtaken, cx);
        Some(Waiting::new(off, round_ns, reading, stack))
    }
}
