//! Deciding whether a running thread may be stopped.
//!
//! A stop cuts a large blocking write short, and the kernel does not say whether a running thread is
//! inside a system call. But such a write sleeps again and again, and a sleeper's call can be read.
//! So a thread whose sleeps are unexplained is watched closely before it is stopped, and one that
//! was found in a transfer is left alone for a while.

use std::collections::BTreeMap;

use stackbraid_process::{Process, Schedule, Sleep, now_ns};
use stackbraid_snapshot::{Registers, Tid};

use crate::copy::{Lock, Release};

/// The time between two close looks. A pipe's writer sleeps about this often.
pub const CLOSE_LOOK_EVERY_NS: u64 = 150_000;
/// Sleeps are taken to be harmless after this many close looks, or when so many have found it asleep.
const CLOSE_LOOKS: u32 = 400;
const SLEEPS_SEEN: u32 = 32;
/// A thread that has run this long without a sleep is in no transfer that has to wait.
const CALM_CPU_NS: u64 = 1_000_000;
/// Switches are counted over spans of this length.
const SPAN_NS: u64 = 10_000_000;
/// A transfer is remembered this long at first, and twice as long each time that there is another.
const REMEMBER_NS: u64 = 1_000_000_000;
const MAX_PLACES: usize = 64;

/// What may be done with a running thread.
#[derive(Debug, Clone, Copy)]
pub enum Verdict {
    /// It may be stopped.
    Stop,
    /// It is in a transfer, and can be copied as it runs from these registers.
    Copy(Registers),
    /// That is not known yet.
    Later,
    /// It may be in a transfer, and there is no other way to copy it.
    Leave,
}

/// What is known of one thread's large blocking transfers.
pub struct Transfers {
    process: Process,
    tid: Tid,
    last: Schedule,
    span: Span,
    /// Its count of sleeps, and its CPU time when that count was first seen.
    sleeps: (Option<u64>, u64),
    /// Up to this many switches in a span have been looked into.
    explained_switches: Option<u64>,
    close_watch: Option<CloseWatch>,
    remembered_until_ns: u64,
    remember_ns: u64,
    /// Where it slept in the transfers for which it had released the runtime's lock.
    places: BTreeMap<Release, Registers>,
    /// Some native code transfers with the lock held, so holding it proves nothing.
    transfers_with_lock: bool,
}

#[derive(Default)]
struct Span {
    began_ns: u64,
    runs: u64,
    switches_before: u64,
}

struct CloseWatch {
    switches: u64,
    looks: u32,
    sleeps_seen: u32,
}

impl Transfers {
    /// Of a thread that has these totals now.
    pub fn new(process: Process, tid: Tid, schedule: Schedule) -> Self {
        Self {
            process,
            tid,
            last: Schedule::default(),
            span: Span { began_ns: now_ns(), runs: schedule.runs, switches_before: 0 },
            sleeps: (process.sleeps_of(tid), schedule.cpu_ns),
            explained_switches: None,
            close_watch: None,
            remembered_until_ns: 0,
            remember_ns: REMEMBER_NS / 2,
            places: BTreeMap::new(),
            transfers_with_lock: false,
        }
    }

    /// Whether it should be looked at every [`CLOSE_LOOK_EVERY_NS`].
    pub fn is_watched_closely(&self) -> bool {
        self.close_watch.is_some()
    }

    /// Whether it has lately been in a transfer.
    pub fn are_recent(&self) -> bool {
        now_ns() < self.remembered_until_ns
    }

    /// Takes what a look found. `lock` is asked only if the thread sleeps in a transfer, and must
    /// answer `None` if the thread has run since.
    pub fn looked(
        &mut self,
        schedule: Schedule,
        sleep: Sleep,
        lock: impl FnOnce() -> Option<Lock>,
    ) {
        let now = now_ns();
        if now >= self.span.began_ns + SPAN_NS {
            let switches_before = schedule.runs.saturating_sub(self.span.runs);
            self.span = Span { began_ns: now, runs: schedule.runs, switches_before };
        }
        if let Some(watch) = &mut self.close_watch {
            watch.looks += 1;
            watch.sleeps_seen += u32::from(sleep != Sleep::Awake);
            if watch.looks >= CLOSE_LOOKS || watch.sleeps_seen >= SLEEPS_SEEN {
                self.explained_switches = Some(2 * watch.switches + 2);
                self.close_watch = None;
            }
        }
        let has_run = std::mem::replace(&mut self.last, schedule) != schedule;
        if let Sleep::At { pc, sp, call: Some(call) } = sleep
            && (has_run || self.are_recent())
            && call.may_return_short(self.process, self.tid)
        {
            self.found(Registers::at(pc, sp), lock());
        }
    }

    /// Notes that the thread is in a transfer.
    pub fn found(&mut self, registers: Registers, lock: Option<Lock>) {
        if !self.are_recent() {
            self.remember_ns = self.remember_ns.saturating_mul(2);
        }
        self.remembered_until_ns = now_ns().saturating_add(self.remember_ns);
        (self.close_watch, self.explained_switches) = (None, None);
        match lock {
            Some(Lock::Held) => self.transfers_with_lock = true,
            Some(Lock::Released(release)) if self.places.len() < MAX_PLACES => {
                self.places.insert(release, Registers::at(registers.pc(), registers.sp()));
            }
            _ => {}
        }
    }

    /// Notes a stop of ours, which the kernel counts as a sleep.
    pub fn stopped(&mut self) {
        self.sleeps.0 = self.sleeps.0.map(|sleeps| sleeps + 1);
    }

    /// Of a thread that the last look found running, and that stands thus to its runtime's lock.
    pub fn verdict(&mut self, lock: Option<Lock>) -> Verdict {
        let is_interpreting = lock == Some(Lock::Held) && !self.transfers_with_lock;
        if self.are_recent() {
            return match lock {
                _ if is_interpreting && !self.places.is_empty() => Verdict::Stop,
                Some(Lock::Released(release)) => {
                    self.places.get(&release).map_or(Verdict::Leave, |&place| Verdict::Copy(place))
                }
                _ => Verdict::Leave,
            };
        }
        let switches = self.span.switches_before.max(self.last.runs.saturating_sub(self.span.runs));
        if is_interpreting || Some(switches) <= self.explained_switches {
            return Verdict::Stop;
        }
        let sleeps = self.process.sleeps_of(self.tid);
        if sleeps != self.sleeps.0 {
            self.sleeps = (sleeps, self.last.cpu_ns);
            self.close_watch.get_or_insert(CloseWatch { switches, looks: 0, sleeps_seen: 0 });
        }
        // A thread that only waits for a CPU does not sleep either.
        if self.last.cpu_ns >= self.sleeps.1 + CALM_CPU_NS { Verdict::Stop } else { Verdict::Later }
    }
}
