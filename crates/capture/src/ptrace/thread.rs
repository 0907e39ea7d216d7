//! Copying one running thread: by a stop where that is harmless, and without one where it can be done.

use std::io;
use std::ops::Range;
use std::time::Duration;

use nix::sched::sched_getcpu;
use stackbraid_process::{
    Call, LiveMemory, Process, Schedule, Sleep, ThreadFiles, ThreadWatch, now_ns,
};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot, Tid};

use super::cpu::find_thread_pointer;
use super::stop::{StopError, Tracer};
use super::transfers::{FAST_POLL_EVERY_NS, Transfer, Transfers, Verdict};
use crate::copy::{Lock, lock_of};
use crate::pinned::Pinned;
use crate::{StackEnds, Wait, copy};

/// A thread that we preempted seems to have been queued since up to this long before our tick or after it.
const PREEMPTED_WITHIN_NS: Range<u64> = 20_000..100_000;

/// The most CPU time that it takes to fall asleep and be woken, as on a virtual machine.
const LONGEST_SWITCH_NS: u64 = 60_000;

/// What a thread was doing at a tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Found {
    /// Why it had no CPU, if it had none.
    pub wait: Option<Wait>,
    /// Whether it is in a system call that waits.
    pub is_in_wait: bool,
    /// Its totals at the tick, and at the copy.
    pub before: Schedule,
    pub after: Schedule,
    /// How long we waited for it to stop.
    pub held_ns: u64,
}

/// What came of an attempt to copy a running thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// It was copied, and stood still for so long.
    Copied { found: Found, paused_ns: u64 },
    /// It is asleep, or it is too early to tell whether a stop is harmless.
    Later,
    /// A stop might have cut a write short.
    Withheld,
}

/// What to copy, and where to.
pub struct Request<'a> {
    /// `None` for a process that has no runtime.
    pub plan: Option<&'a CapturePlan>,
    /// The root end of the process's main stack.
    pub main: Address,
    /// When we were woken for it.
    pub tick_ns: u64,
    pub snapshot: &'a mut Snapshot,
    /// Called with the copy, before the thread goes on.
    pub then: &'a mut dyn FnMut(&Snapshot),
}

impl Request<'_> {
    fn copy(self, tid: Tid, registers: Registers, thread_pointer: Address) {
        let ends = StackEnds { thread_pointer, main: self.main };
        copy(
            self.plan.unwrap_or(&CapturePlan::default()),
            &LiveMemory(tid),
            registers,
            ends,
            self.snapshot,
        );
        (self.then)(self.snapshot);
    }
}

/// A thread that ptrace may be asked to copy.
pub struct Tracee {
    process: Process,
    tid: Tid,
    /// Its files in `/proc`.
    pub watch: ThreadWatch,
    transfers: Transfers,
    pub(super) thread_pointer: Option<Address>,
}

impl Tracee {
    /// Starts to watch a thread.
    pub fn open(process: Process, tid: Tid) -> io::Result<Self> {
        let watch = ThreadWatch::open(process, tid)?;
        let transfers = Transfers::new(process, tid, watch.schedule().unwrap_or_default());
        Ok(Self { process, tid, watch, transfers, thread_pointer: None })
    }

    pub(super) fn forget_program(&mut self) {
        let schedule = self.watch.schedule().unwrap_or_default();
        (self.transfers, self.thread_pointer) =
            (Transfers::new(self.process, self.tid, schedule), None);
    }

    pub(super) fn needs_fast_polling(&self) -> bool {
        self.transfers.needs_fast_polling()
    }

    /// Polls it without disturbing it; `None` once it is exiting.
    pub(super) fn poll(
        &mut self,
        plan: Option<&CapturePlan>,
        tracer: &mut Tracer,
    ) -> Option<(Schedule, Sleep)> {
        let (schedule, sleep) = self.watch.schedule().zip(self.watch.sleep())?;
        self.transfers.polled(schedule, sleep, &mut tracer.methods, |pc, sp| {
            let lock = read_lock(plan, self.tid, &mut self.thread_pointer);
            let transfer = Transfer::read(self.tid, pc, sp, lock);
            (self.watch.schedule() == Some(schedule)).then_some(transfer)
        });
        Some((schedule, sleep))
    }

    /// Copies it, if that is harmless. A poll has just found it awake, with these totals.
    pub(super) fn try_copy(
        &mut self,
        tracer: &mut Tracer,
        mut schedule: Schedule,
        mut request: Request<'_>,
    ) -> Result<Attempt, StopError> {
        // Running beside us, a thread that transfers could enter the next between our poll and the stop.
        let mut pinned: Option<Pinned> = None;
        loop {
            let is_beside_us = pinned
                .as_ref()
                .is_none_or(|pinned| self.process.cpu_of(self.tid) != Some(pinned.cpu));
            let lock = read_lock(request.plan, self.tid, &mut self.thread_pointer);
            return match self.transfers.verdict(lock, &tracer.methods) {
                Verdict::Later => Ok(Attempt::Later),
                Verdict::Leave => Ok(Attempt::Withheld),
                Verdict::Copy(registers) => Ok(self.copy_in_transfer(request, registers, lock)),
                Verdict::Stop => self.stop(tracer, request, schedule),
                Verdict::StopOnItsCpu if pinned.is_none() => {
                    pinned = self.process.cpu_of(self.tid).and_then(Pinned::to);
                    match pinned {
                        Some(_) => {
                            request.tick_ns = now_ns() - PREEMPTED_WITHIN_NS.start;
                            match self.poll(request.plan, tracer).ok_or(StopError::Gone)? {
                                (now, Sleep::Awake) => schedule = now,
                                _ => return Ok(Attempt::Later),
                            }
                            continue;
                        }
                        // Our cpuset lacks its CPU, and nothing shows that it transfers.
                        None if !self.transfers.are_recent() => {
                            self.stop(tracer, request, schedule)
                        }
                        None => Ok(Attempt::Withheld),
                    }
                }
                Verdict::StopOnItsCpu
                    if is_beside_us || self.watch.schedule() != Some(schedule) =>
                {
                    Ok(Attempt::Later)
                }
                Verdict::StopOnItsCpu => self.stop(tracer, request, schedule),
            };
        }
    }

    /// Its stacks stand still for as long as it is in the call, even while it runs in the kernel.
    fn copy_in_transfer(
        &mut self,
        request: Request<'_>,
        registers: Registers,
        lock: Option<Lock>,
    ) -> Attempt {
        let (plan, now) = (request.plan, self.watch.schedule().unwrap_or_default());
        request.copy(self.tid, registers, self.thread_pointer.unwrap_or_default());
        let is_still_there = read_lock(plan, self.tid, &mut self.thread_pointer) == lock
            && self.transfers.place_of(lock).is_some();
        if is_still_there {
            let found =
                Found { wait: None, is_in_wait: false, before: now, after: now, held_ns: 0 };
            Attempt::Copied { found, paused_ns: 0 }
        } else {
            Attempt::Later
        }
    }

    fn stop(
        &mut self,
        tracer: &mut Tracer,
        request: Request<'_>,
        before: Schedule,
    ) -> Result<Attempt, StopError> {
        let (mut transfer, began_ns) = (None, now_ns());
        let attempt = tracer.while_stopped(self.process.0, self.tid, |stopped| {
            let (registers, thread_pointer) = (stopped.registers, stopped.thread_pointer);
            // Only now are the totals up to date.
            let (stopped_ns, after) = (now_ns(), self.watch.schedule().unwrap_or(before));
            self.thread_pointer = Some(thread_pointer);
            self.transfers.stopped();
            if stopped.call.is_some_and(|call| call.may_return_short(self.process, self.tid)) {
                let lock = request
                    .plan
                    .and_then(|plan| lock_of(plan, &LiveMemory(self.tid), thread_pointer));
                transfer = Some(Transfer::read(self.tid, registers.pc(), registers.sp(), lock));
            }
            let queued_ns = after.queued_ns.saturating_sub(before.queued_ns);
            let is_in_wait = stopped.call.is_some_and(Call::is_wait);
            // To wake and stop takes less, so it was running, and has slept or been preempted since.
            let has_run = after.cpu_ns > before.cpu_ns + LONGEST_SWITCH_NS;
            let wait = if after.runs == before.runs || has_run && !is_in_wait {
                None
            } else if has_run {
                Some(Wait::Asleep)
            } else {
                self.wait_at(request.tick_ns, stopped_ns.saturating_sub(queued_ns), stopped.call)
            };
            let found = Found { wait, is_in_wait, before, after, held_ns: stopped_ns - began_ns };
            request.copy(self.tid, registers, thread_pointer);
            // It stopped as soon as it had a CPU, however late we heard of that.
            let paused_ns =
                (now_ns() - began_ns).saturating_sub(queued_ns).max(now_ns() - stopped_ns);
            Attempt::Copied { found, paused_ns }
        });
        if transfer.is_some() {
            self.transfers.found(transfer, &mut tracer.methods);
        }
        attempt
    }

    /// Why a thread that was queued from `since_ns` until its stop had no CPU at the tick. `None` if
    /// it had one, and lost it to us.
    fn wait_at(&self, tick_ns: u64, since_ns: u64, call: Option<Call>) -> Option<Wait> {
        let is_recent = since_ns + PREEMPTED_WITHIN_NS.start >= tick_ns;
        match call {
            None if is_recent => None,
            None => Some(Wait::Preempted),
            Some(call) if call.is_wait() => Some(Wait::Woken),
            Some(_)
                if is_recent
                    && since_ns <= tick_ns + PREEMPTED_WITHIN_NS.end
                    && self.process.cpu_of(self.tid) == sched_getcpu().ok() =>
            {
                None
            }
            Some(_) => Some(Wait::Woken),
        }
    }

    /// Copies it as soon as that is harmless. Returns `false` if it falls asleep first. `then` is
    /// called with the copy while the thread still stands there.
    pub fn copy_running(
        &mut self,
        tracer: &mut Tracer,
        plan: &CapturePlan,
        main: Address,
        snapshot: &mut Snapshot,
        then: &mut dyn FnMut(&Snapshot),
    ) -> Result<bool, StopError> {
        // A thread that gets no CPU at all would keep us here.
        for _ in 0..1000 {
            let (schedule, Sleep::Awake) = self.poll(Some(plan), tracer).ok_or(StopError::Gone)?
            else {
                break;
            };
            let request = Request { plan: Some(plan), main, tick_ns: now_ns(), snapshot, then };
            if let Attempt::Copied { .. } = self.try_copy(tracer, schedule, request)? {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_nanos(FAST_POLL_EVERY_NS));
        }
        Ok(false)
    }
}

fn read_lock(
    plan: Option<&CapturePlan>,
    tid: Tid,
    thread_pointer: &mut Option<Address>,
) -> Option<Lock> {
    let plan = plan.filter(|plan| plan.lock.is_some())?;
    *thread_pointer = thread_pointer.or_else(|| find_thread_pointer(tid));
    lock_of(plan, &LiveMemory(tid), (*thread_pointer)?)
}
