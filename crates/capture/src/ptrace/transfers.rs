//! Deciding whether a running thread may be stopped.
//!
//! A stop cuts a large blocking write short, and the kernel does not say whether a running thread is
//! inside a system call. But such a write sleeps again and again, and a sleeper's call can be read.
//! So a thread whose sleeps are unexplained is polled fast before it is stopped, and one that
//! was found in a transfer is left alone for a while. A runtime that releases a lock for such calls
//! tells more: which method the thread is in, or that it is in none.

use std::collections::BTreeMap;

use stackbraid_process::{LiveMemory, Process, Schedule, Sleep, now_ns};
use stackbraid_snapshot::{Address, Fields, Memory, Registers, Tid, WORD};

use crate::copy::{Lock, Release};

/// The time between two fast polls. A pipe's writer sleeps about this often.
pub const FAST_POLL_EVERY_NS: u64 = 150_000;
/// Sleeps are taken to be harmless after this many fast polls, or when so many have found it asleep.
const FAST_POLLS: u32 = 400;
const SLEEPS_SEEN: u32 = 32;
/// A thread that has run this long without a sleep is in no transfer that has to wait.
const CALM_CPU_NS: u64 = 1_000_000;
/// Switches are counted over spans of this length.
const SPAN_NS: u64 = 10_000_000;
/// A transfer is remembered this long at first, and twice as long each time that there is another.
const REMEMBER_NS: u64 = 1_000_000_000;
/// A method is taken to be harmless after this many spells of fast polling that began in it.
const SPELLS_FOR_A_METHOD: u32 = 3;
const MAX_PLACES: usize = 256;
const MAX_METHODS: usize = 10_000;

/// What is known of the methods in which threads release their runtime's lock.
#[derive(Default)]
pub struct Methods {
    known: BTreeMap<Address, Method>,
    any_has_transferred: bool,
}

#[derive(Default, Clone, Copy)]
struct Method {
    has_transferred: bool,
    spells: u32,
}

impl Methods {
    fn of(&self, method: Address) -> Method {
        self.known.get(&method).copied().unwrap_or_default()
    }

    fn note(&mut self, method: Address) -> &mut Method {
        if self.known.len() >= MAX_METHODS {
            self.known.clear();
        }
        self.known.entry(method).or_default()
    }
}

/// What may be done with a running thread.
#[derive(Debug, Clone, Copy)]
pub enum Verdict {
    /// It may be stopped.
    Stop,
    /// It is in no transfer, but may begin one at any moment, so it must stand still until the stop.
    StopOnItsCpu,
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
    /// Up to this many switches in a span have been explained.
    explained_switches: Option<u64>,
    fast_polling: Option<FastPolling>,
    remembered_until_ns: u64,
    remember_ns: u64,
    /// Where it slept in the transfers for which it had released the runtime's lock.
    places: BTreeMap<Release, Place>,
    /// Some native code transfers with the lock held, so holding it proves nothing.
    transfers_with_lock: bool,
}

/// Where a thread slept in a transfer.
struct Place {
    registers: Registers,
    /// The words at the stack pointer that were the same each time, return addresses among them. The
    /// calls that release and take the lock overwrite these.
    top: Vec<Option<u64>>,
}

impl Place {
    const TOP_WORDS: u64 = 16;

    fn read_top(tid: Tid, sp: Address) -> Vec<Option<u64>> {
        let bytes = LiveMemory(tid).bytes(sp, Self::TOP_WORDS * WORD).unwrap_or_default();
        (0..Self::TOP_WORDS).map(|index| bytes.word_at(index * WORD)).collect()
    }

    fn holds(&self, tid: Tid) -> bool {
        let now = Self::read_top(tid, self.registers.sp());
        self.top.iter().zip(now).all(|(&then, now)| then.is_none() || then == now)
    }
}

/// What a thread that stood still in a transfer showed.
pub struct Transfer {
    place: Place,
    lock: Option<Lock>,
}

impl Transfer {
    pub fn read(tid: Tid, pc: Address, sp: Address, lock: Option<Lock>) -> Self {
        let place = Place { registers: Registers::at(pc, sp), top: Place::read_top(tid, sp) };
        Self { place, lock }
    }
}

#[derive(Default)]
struct Span {
    began_ns: u64,
    runs: u64,
    switches_before: u64,
}

#[derive(Default)]
struct FastPolling {
    /// What it is to explain: that method, or else so many switches.
    method: Option<Address>,
    switches: u64,
    polls: u32,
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
            fast_polling: None,
            remembered_until_ns: 0,
            remember_ns: REMEMBER_NS / 2,
            places: BTreeMap::new(),
            transfers_with_lock: false,
        }
    }

    /// Whether it should be polled every [`FAST_POLL_EVERY_NS`].
    pub fn needs_fast_polling(&self) -> bool {
        self.fast_polling.is_some()
    }

    /// Whether it has lately been in a transfer.
    pub fn are_recent(&self) -> bool {
        now_ns() < self.remembered_until_ns
    }

    /// Takes what a poll found. `read` gets a sleeper's pc and stack pointer, and
    /// must answer `None` if the thread has run since.
    pub fn polled(
        &mut self,
        schedule: Schedule,
        sleep: Sleep,
        methods: &mut Methods,
        read: impl FnOnce(Address, Address) -> Option<Transfer>,
    ) {
        let now = now_ns();
        if now >= self.span.began_ns + SPAN_NS {
            let switches_before = schedule.runs.saturating_sub(self.span.runs);
            self.span = Span { began_ns: now, runs: schedule.runs, switches_before };
        }
        if let Some(spell) = &mut self.fast_polling {
            spell.polls += 1;
            spell.sleeps_seen += u32::from(sleep != Sleep::Awake);
            if spell.polls >= FAST_POLLS || spell.sleeps_seen >= SLEEPS_SEEN {
                match spell.method {
                    Some(method) => methods.note(method).spells += 1,
                    None => self.explained_switches = Some(2 * spell.switches + 2),
                }
                self.fast_polling = None;
            }
        }
        let has_run = std::mem::replace(&mut self.last, schedule) != schedule;
        let Sleep::At { pc, sp, call: Some(call) } = sleep else { return };
        if has_run || self.are_recent() {
            // A sleep may last only microseconds, so the slower question comes second.
            let transfer = if self.are_recent() { read(pc, sp) } else { None };
            if call.may_return_short(self.process, self.tid) {
                self.found(transfer, methods);
            }
        }
    }

    /// Notes that the thread is in a transfer.
    pub fn found(&mut self, transfer: Option<Transfer>, methods: &mut Methods) {
        if !self.are_recent() {
            self.remember_ns = self.remember_ns.saturating_mul(2);
        }
        self.remembered_until_ns = now_ns().saturating_add(self.remember_ns);
        self.explained_switches = None;
        let Some(Transfer { mut place, lock }) = transfer else {
            // Fast polls will soon show where it sleeps.
            if self.places.is_empty() {
                self.fast_polling.get_or_insert_default();
            }
            return;
        };
        self.fast_polling = None;
        match lock {
            Some(Lock::Held) => self.transfers_with_lock = true,
            Some(Lock::Released(release)) => {
                methods.note(release.method).has_transferred = true;
                methods.any_has_transferred = true;
                if self.places.len() >= MAX_PLACES {
                    self.places.clear();
                }
                let known = self.places.get(&release);
                if let Some(known) =
                    known.filter(|known| known.registers.sp() == place.registers.sp())
                {
                    for (word, earlier) in place.top.iter_mut().zip(&known.top) {
                        word.take_if(|&mut word| Some(word) != *earlier);
                    }
                }
                self.places.insert(release, place);
            }
            None => {}
        }
    }

    /// Notes a stop of ours, which the kernel counts as a sleep.
    pub fn stopped(&mut self) {
        self.sleeps.0 = self.sleeps.0.map(|sleeps| sleeps + 1);
        self.span.runs += 1;
    }

    /// Its registers, if it is now in a transfer in which it has been seen before.
    pub fn place_of(&self, lock: Option<Lock>) -> Option<Registers> {
        let Some(Lock::Released(release)) = lock else { return None };
        self.places.get(&release).filter(|place| place.holds(self.tid)).map(|place| place.registers)
    }

    /// Of a thread that the last poll found running, and that stands thus to its runtime's lock.
    pub fn verdict(&mut self, lock: Option<Lock>, methods: &Methods) -> Verdict {
        let switches = self.span.switches_before.max(self.last.runs.saturating_sub(self.span.runs));
        let mut spell = FastPolling { switches, ..FastPolling::default() };
        let is_explained = match lock {
            Some(Lock::Released(release)) if methods.of(release.method).has_transferred => {
                if let Some(registers) = self.place_of(lock) {
                    return Verdict::Copy(registers);
                }
                spell.method = Some(release.method);
                self.fast_polling.get_or_insert(spell);
                return Verdict::Leave;
            }
            _ if self.are_recent() && (lock.is_none() || self.places.is_empty()) => {
                // It was found in a transfer before its lock could be read.
                if lock.is_some() && !self.transfers_with_lock {
                    self.fast_polling.get_or_insert(spell);
                }
                return Verdict::Leave;
            }
            Some(Lock::Released(release)) => {
                spell.method = Some(release.method);
                methods.of(release.method).spells >= SPELLS_FOR_A_METHOD
            }
            Some(Lock::Held) if self.are_recent() && self.transfers_with_lock => {
                return Verdict::Leave;
            }
            Some(Lock::Held) if methods.any_has_transferred && !self.transfers_with_lock => {
                return Verdict::StopOnItsCpu;
            }
            Some(Lock::Held) if switches == 0 && self.fast_polling.is_none() => true,
            _ => Some(switches) <= self.explained_switches,
        };
        if is_explained {
            return Verdict::Stop;
        }
        let sleeps = self.process.sleeps_of(self.tid);
        if sleeps != self.sleeps.0 {
            self.sleeps = (sleeps, self.last.cpu_ns);
            self.fast_polling.get_or_insert(spell);
        }
        if lock == Some(Lock::Held) && !self.transfers_with_lock {
            return if self.fast_polling.is_some() { Verdict::StopOnItsCpu } else { Verdict::Stop };
        }
        // A thread that only waits for a CPU does not sleep either.
        if self.last.cpu_ns >= self.sleeps.1 + CALM_CPU_NS { Verdict::Stop } else { Verdict::Later }
    }
}
