//! Holding a whole process still.
//!
//! A thread is stopped only where that changes nothing for it. One that sleeps in a call which a stop
//! would end, shorten or prolong is left asleep and watched, and is stopped once it has woken.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use stackbraid_process::{Call, Process, Schedule, Sleep, ThreadFiles, now_ns};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot, Tid};

use super::calls::{is_repeatable, is_restarted_by_kernel};
use super::cpu::read_stopped;
use super::stop::{StopError, Tracer};
use super::thread::{Attempt, Request, Tracee};
use super::transfers::FAST_POLL_EVERY_NS;

/// Polls before the first stop, which show the threads that make large blocking writes.
const FIRST_POLLS: u32 = 50;
/// A running thread of which it is still unclear after this long whether a stop is harmless is left.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Free,
    /// It has been interrupted or is exiting, so it runs none of its own code.
    Held,
    /// It is not stopped, and had these totals and had completed so many writes.
    Left {
        schedule: Schedule,
        writes: Option<u64>,
        sleep: Sleep,
    },
}

struct Thread {
    tracee: Tracee,
    state: State,
    /// It was left once, and woke.
    has_woken: bool,
}

/// The threads of a process. Those that are held are let go when this is dropped, or at the latest
/// when the calling thread ends.
pub struct Pause<'a> {
    process: Process,
    plan: &'a CapturePlan,
    tracer: Tracer,
    threads: BTreeMap<Tid, Thread>,
    /// When the first thread was stopped.
    began: Option<Instant>,
    /// How long threads were held before that.
    held_for: Duration,
}

/// Whether a thread that sleeps in this call notices nothing of a stop.
pub fn sleeps_through_a_stop(process: Process, tid: Tid, call: Option<Call>) -> bool {
    call.is_none_or(|call| is_restarted_by_kernel(call) || call.is_plain_transfer(process, tid))
}

impl<'a> Pause<'a> {
    /// Watches the threads for a moment, and stops none.
    pub fn prepare(process: Process, plan: &'a CapturePlan) -> Self {
        let (tracer, threads) = (Tracer::new(None).keeping(), BTreeMap::new());
        let mut pause =
            Self { process, plan, tracer, threads, began: None, held_for: Duration::ZERO };
        pause.list_threads();
        for _ in 0..FIRST_POLLS.min(5000 / pause.threads.len().max(1) as u32) {
            for thread in pause.threads.values_mut() {
                thread.tracee.poll(Some(plan), &mut pause.tracer);
            }
            std::thread::sleep(Duration::from_nanos(FAST_POLL_EVERY_NS));
        }
        pause
    }

    fn list_threads(&mut self) {
        for tid in self.process.threads() {
            if !self.threads.contains_key(&tid)
                && let Ok(tracee) = Tracee::open(self.process, tid)
            {
                self.threads.insert(tid, Thread { tracee, state: State::Free, has_woken: false });
            }
        }
    }

    fn in_state(&self, is_it: impl Fn(State) -> bool) -> Vec<Tid> {
        self.threads.iter().filter(|(_, thread)| is_it(thread.state)).map(|(&tid, _)| tid).collect()
    }

    fn set(&mut self, tid: Tid, state: State) {
        self.threads.entry(tid).and_modify(|thread| thread.state = state);
    }

    /// Stops or leaves each thread that is free.
    pub fn hold(&mut self) -> Result<(), StopError> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.list_threads();
            let free = self.in_state(|state| state == State::Free);
            if free.is_empty() {
                return Ok(());
            }
            // Running threads go first. Once the owner of a global lock stands still, a sleeper
            // that wakes at the wrong moment can't get far.
            let is_awake = |tid: &Tid| self.threads[tid].tracee.watch.sleep() == Some(Sleep::Awake);
            let (running, asleep): (Vec<_>, Vec<_>) = free.into_iter().partition(is_awake);
            for &tid in if running.is_empty() { &asleep } else { &running } {
                let now = Instant::now();
                match self.hold_thread(tid, now >= deadline) {
                    Ok(()) | Err(StopError::Slow) => {}
                    Err(StopError::Gone) => self.set(tid, State::Held),
                    Err(error) => return Err(error),
                }
                if self.tracer.holds(tid) {
                    self.set(tid, State::Held);
                    self.began.get_or_insert(now);
                }
            }
            if running.iter().any(|&tid| !self.tracer.holds(tid)) {
                std::thread::sleep(Duration::from_nanos(FAST_POLL_EVERY_NS));
            }
            self.tracer.await_stops();
        }
    }

    fn hold_thread(&mut self, tid: Tid, is_last_try: bool) -> Result<(), StopError> {
        let (process, plan) = (self.process, self.plan);
        let thread = self.threads.get_mut(&tid).ok_or(StopError::Gone)?;
        let writes = process.writes_of(tid);
        let (schedule, sleep) =
            thread.tracee.poll(Some(plan), &mut self.tracer).ok_or(StopError::Gone)?;
        match sleep {
            Sleep::At { call, .. } if sleeps_through_a_stop(process, tid, call) => {
                return self.tracer.interrupt(process.0, tid);
            }
            // It has only just begun this call, so it loses nothing if that begins again.
            Sleep::At { call: Some(call), .. }
                if thread.has_woken
                    && is_repeatable(call)
                    && !call.may_return_short(process, tid) =>
            {
                return self.tracer.while_stopped(process.0, tid, drop);
            }
            Sleep::At { .. } => {}
            Sleep::Awake => {
                let snapshot = &mut Snapshot::default();
                let request = Request {
                    plan: Some(plan),
                    main: Address::NULL,
                    tick_ns: now_ns(),
                    snapshot,
                    then: &mut |_| {},
                };
                if thread.tracee.try_copy(&mut self.tracer, schedule, request)? == Attempt::Later
                    && !is_last_try
                {
                    return Ok(());
                }
            }
        }
        thread.state = State::Left { schedule, writes, sleep };
        Ok(())
    }

    /// The threads that were left, and may have run their own code since.
    pub fn woken(&self) -> impl Iterator<Item = Tid> {
        let has_woken = |&(&tid, thread): &(&Tid, &Thread)| {
            let State::Left { schedule, writes, sleep } = thread.state else { return false };
            match sleep {
                Sleep::At { .. } if thread.tracee.watch.schedule() == Some(schedule) => false,
                // A large write wakes many times before it returns.
                Sleep::At { call: Some(call), .. }
                    if call.counts_as_write() && writes.is_some() =>
                {
                    self.process.writes_of(tid) != writes
                }
                _ => true,
            }
        };
        self.threads.iter().filter(has_woken).map(|(&tid, _)| tid)
    }

    /// Tries to stop a thread that has woken, and says whether it can now do no more.
    pub fn hold_woken(&mut self, tid: Tid) -> Result<bool, StopError> {
        if let Some(thread) = self.threads.get_mut(&tid) {
            (thread.state, thread.has_woken) = (State::Free, true);
        }
        self.hold()?;
        Ok(self.threads.get(&tid).is_none_or(|thread| thread.state == State::Held))
    }

    /// Each thread's registers, as far as they are known.
    pub fn registers(&self) -> Vec<Registers> {
        let of = |(&tid, thread): (&Tid, &Thread)| match thread.state {
            State::Left { sleep, .. } => sleep.registers(),
            // One that waits for a disk stops only after that.
            _ => read_stopped(tid)
                .map(|stopped| stopped.registers)
                .or_else(|| thread.tracee.watch.sleep()?.registers()),
        };
        self.threads.iter().filter_map(of).collect()
    }

    /// Whether a thread has just moved or unmapped memory, and still has pointers to the old place.
    pub fn is_moving_memory(&self) -> bool {
        let held = self.in_state(|state| state == State::Held).into_iter();
        let mut calls = held.filter_map(|tid| read_stopped(tid)?.call);
        calls.any(|call| matches!(call.number, nix::libc::SYS_mremap | nix::libc::SYS_munmap))
    }

    /// Lets all threads go, and returns how long threads have been held in all.
    pub fn release(&mut self) -> Duration {
        self.tracer.release_pending();
        self.threads.values_mut().for_each(|thread| thread.state = State::Free);
        self.held_for += self.began.take().map_or(Duration::ZERO, |began| began.elapsed());
        self.held_for
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.release();
    }
}
