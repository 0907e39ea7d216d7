//! Copying one running thread: by a stop where that is harmless, and without one where it can be done.

use std::io;
use std::time::Duration;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use stackbraid_process::{LiveMemory, Process, Schedule, Sleep, ThreadFiles, ThreadWatch};
use stackbraid_snapshot::{Address, CapturePlan, Registers, Snapshot, Tid};

use super::stop::{StopError, Tracer};
use super::transfers::{FAST_POLL_EVERY_NS, Transfer, Transfers, Verdict};
use super::x86_64::find_thread_pointer;
use crate::copy::{Lock, lock_of};
use crate::{StackEnds, copy};

/// What came of an attempt to copy a running thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// It was copied when it had used this much CPU time in all.
    Copied(u64),
    /// It is asleep, or it is too early to tell whether a stop is harmless.
    Later,
    /// A stop might have cut a write short.
    Withheld,
}

/// What to copy, and where to.
pub struct Request<'a> {
    pub plan: &'a CapturePlan,
    /// The root end of the process's main stack.
    pub main: Address,
    /// A thread that has used less CPU time than this in all has no sample due.
    pub least_cpu_ns: u64,
    pub snapshot: &'a mut Snapshot,
    /// Called with the copy, before the thread goes on.
    pub then: &'a mut dyn FnMut(&Snapshot),
}

impl Request<'_> {
    fn copy(self, tid: Tid, registers: Registers, thread_pointer: Address) {
        let ends = StackEnds { thread_pointer, main: self.main };
        copy(self.plan, &LiveMemory(tid), registers, ends, self.snapshot);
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
    thread_pointer: Option<Address>,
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
        plan: &CapturePlan,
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

    /// Copies it if it is running.
    pub(super) fn try_copy(
        &mut self,
        tracer: &mut Tracer,
        request: Request<'_>,
    ) -> Result<Attempt, StopError> {
        // Running beside us, a thread that transfers could enter the next between our poll and the stop.
        let mut pinned: Option<Pinned> = None;
        loop {
            let (schedule, sleep) = self.poll(request.plan, tracer).ok_or(StopError::Gone)?;
            if sleep != Sleep::Awake {
                return Ok(Attempt::Later);
            }
            let is_beside_us = pinned
                .as_ref()
                .is_none_or(|pinned| self.process.cpu_of(self.tid) != Some(pinned.cpu));
            let lock = read_lock(request.plan, self.tid, &mut self.thread_pointer);
            return match self.transfers.verdict(lock, &tracer.methods) {
                Verdict::Later => Ok(Attempt::Later),
                Verdict::Leave => Ok(Attempt::Withheld),
                Verdict::Copy(registers) => Ok(self.copy_in_transfer(request, registers, lock)),
                Verdict::Stop => self.stop(tracer, request),
                Verdict::StopOnItsCpu if pinned.is_none() => {
                    pinned = self.process.cpu_of(self.tid).and_then(Pinned::to);
                    match pinned {
                        Some(_) => continue,
                        // Our cpuset lacks its CPU, and nothing shows that it transfers.
                        None if !self.transfers.are_recent() => self.stop(tracer, request),
                        None => Ok(Attempt::Withheld),
                    }
                }
                Verdict::StopOnItsCpu
                    if is_beside_us || self.watch.schedule() != Some(schedule) =>
                {
                    Ok(Attempt::Later)
                }
                Verdict::StopOnItsCpu => self.stop(tracer, request),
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
        let (plan, cpu_ns) = (request.plan, self.watch.schedule().unwrap_or_default().cpu_ns);
        if cpu_ns < request.least_cpu_ns {
            return Attempt::Later;
        }
        request.copy(self.tid, registers, self.thread_pointer.unwrap_or_default());
        let is_still_there = read_lock(plan, self.tid, &mut self.thread_pointer) == lock
            && self.transfers.place_of(lock).is_some();
        if is_still_there { Attempt::Copied(cpu_ns) } else { Attempt::Later }
    }

    fn stop(&mut self, tracer: &mut Tracer, request: Request<'_>) -> Result<Attempt, StopError> {
        let mut transfer = None;
        let attempt = tracer.while_stopped(self.process.0, self.tid, |stopped| {
            let (registers, thread_pointer) = (stopped.registers, stopped.thread_pointer);
            self.thread_pointer = Some(thread_pointer);
            self.transfers.stopped();
            if stopped.call.is_some_and(|call| call.may_return_short(self.process, self.tid)) {
                let lock = lock_of(request.plan, &LiveMemory(self.tid), thread_pointer);
                transfer = Some(Transfer::read(self.tid, registers.pc(), registers.sp(), lock));
            }
            // Only now are the totals up to date. A thread that only waited for a CPU has no sample due.
            let cpu_ns = self.watch.schedule().unwrap_or_default().cpu_ns;
            if cpu_ns < request.least_cpu_ns {
                return Attempt::Later;
            }
            request.copy(self.tid, registers, thread_pointer);
            Attempt::Copied(cpu_ns)
        });
        if transfer.is_some() {
            self.transfers.found(transfer, &mut tracer.methods);
        }
        attempt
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
            match self.try_copy(tracer, Request { plan, main, least_cpu_ns: 0, snapshot, then })? {
                Attempt::Copied(_) => return Ok(true),
                _ if self.watch.sleep() != Some(Sleep::Awake) => return Ok(false),
                _ => std::thread::sleep(Duration::from_nanos(FAST_POLL_EVERY_NS)),
            }
        }
        Ok(false)
    }
}

fn read_lock(plan: &CapturePlan, tid: Tid, thread_pointer: &mut Option<Address>) -> Option<Lock> {
    plan.lock?;
    *thread_pointer = thread_pointer.or_else(|| find_thread_pointer(tid));
    lock_of(plan, &LiveMemory(tid), (*thread_pointer)?)
}

/// Keeps the calling thread on one CPU, so that no other thread runs there while it does.
struct Pinned {
    cpu: usize,
    home: CpuSet,
}

impl Pinned {
    const CALLER: nix::unistd::Pid = nix::unistd::Pid::from_raw(0);

    fn to(cpu: usize) -> Option<Self> {
        let (home, mut only) = (sched_getaffinity(Self::CALLER).ok()?, CpuSet::new());
        only.set(cpu).and_then(|()| sched_setaffinity(Self::CALLER, &only)).ok()?;
        // Waking begins a new turn, so that we are not preempted in the next microseconds.
        std::thread::sleep(Duration::from_micros(1));
        Some(Self { cpu, home })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // This fails only if all those CPUs have been taken from us, and then the kernel has moved us.
        let _ = sched_setaffinity(Self::CALLER, &self.home);
    }
}
