//! The backend that never stops the target. A CPU clock on each thread runs our program, which
//! copies the thread into a ring; threads and children inherit the clock.

mod assembler;
mod assembly;
mod bpf;
mod btf;
mod duty;
mod faults;
mod layout;
mod link_tables;
mod loaded;
mod program;
mod switches;
mod tracking;
mod triggers;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_arch::kernel::TRACKS_THREAD_POINTER;
use stackbraid_process::{Process, Schedule, now_ns, share_of_files_in_use};
use stackbraid_snapshot::{Address, CapturePlan, KernelFrames, Pid, Snapshot, Tid};

use self::assembly::Assembly;
use self::duty::Duty;
use self::layout::{KernelStack, Plan, PlanKey, global};
pub use self::loaded::{Loaded, Unavailable, check_kernel};
use self::tracking::Tracking;
use crate::perf::{PerfEvent, unless_ended};
use crate::pinned::Pinned;
use crate::ticks::out_of_step;
use crate::{Event, EventKind, Losses, SampledCpu, Sampler, Settings, SwitchedOut, Watchpoint};

/// The ring is emptied after this many periods at the latest, or at a high rate after this long.
const PERIODS_IN_ROUND: u64 = 40;
const SHORTEST_ROUND_NS: u64 = 10_000_000;
const URGENT_ROUND_NS: u64 = 1_000_000;
/// Attaching lists the threads again until it finds no new one, but at most this often.
const MAX_PASSES: u64 = 8;
/// Past this share of the limit on open files, a new thread gets no event of its own.
const OWN_EVENTS_UP_TO: f64 = 0.3;

/// Samples by eBPF.
pub struct Ebpf {
    loaded: Loaded,
    settings: Settings,
    tracking: Tracking,
    /// Those that add to the cost of each switch.
    clocks: Vec<PerfEvent>,
    period_ns: u64,
    duty: Duty,
    assembly: Assembly,
    threads: FxHashMap<Tid, Thread>,
    /// A sample that waits for the events that came before it.
    held: Option<Event>,
    held_snapshot: Snapshot,
    lost: u64,
    was_filling_up: bool,
    /// Reports were lost, so what code an earlier sample ran is not known.
    blind_until_ns: u64,
    dropped: u64,
    is_watching_for_activity: bool,
    round_start_ns: u64,
    next_round_ns: u64,
}

struct Thread {
    /// One that starts while we attach may both inherit a clock and get its own. The clocks of each
    /// pass differ in their period by a nanosecond, and only the first one heard from counts.
    period_ns: Option<u64>,
    _own: Option<PerfEvent>,
}

impl Thread {
    fn new(tid: Tid) -> Self {
        let own = PerfEvent::own(tid).ok();
        Self {
            period_ns: None,
            _own: own.filter(|own| share_of_files_in_use(own) < OWN_EVENTS_UP_TO),
        }
    }
}

impl Ebpf {
    /// Starts to sample. A launched command is sampled from its `exec` on.
    pub fn attach(loaded: Loaded, settings: Settings) -> Result<Self, Unavailable> {
        let mut ebpf = Self {
            tracking: Tracking::new(loaded.ring_map.as_fd())?,
            loaded,
            settings,
            clocks: Vec::new(),
            period_ns: out_of_step(settings.period_ns),
            duty: Duty::full(),
            assembly: Assembly::default(),
            threads: FxHashMap::default(),
            held: None,
            held_snapshot: Snapshot::default(),
            lost: 0,
            was_filling_up: false,
            blind_until_ns: 0,
            dropped: 0,
            is_watching_for_activity: false,
            round_start_ns: 0,
            next_round_ns: 0,
        };
        let mut seen = FxHashSet::default();
        for pass in 0..MAX_PASSES {
            let threads = settings.processes().into_iter().flat_map(Process::threads);
            let new: Vec<Tid> = threads.filter(|&tid| seen.insert(tid)).collect();
            if new.is_empty() {
                break;
            }
            for tid in new {
                unless_ended(ebpf.follow(tid, ebpf.period_ns + pass))?;
            }
        }
        Ok(ebpf)
    }

    fn follow(&mut self, tid: Tid, period_ns: u64) -> io::Result<()> {
        self.threads.insert(tid, Thread::new(tid));
        self.tracking.follow(&self.settings, tid, &self.loaded.cpus)?;
        self.clocks.push(PerfEvent::clock(
            &self.settings,
            tid,
            period_ns,
            self.loaded.program.as_fd(),
        )?);
        if let Some(switches) = &self.loaded.switches
            && self.settings.waits
        {
            self.clocks.push(PerfEvent::switches(&self.settings, tid, switches.program.as_fd())?);
        }
        self.loaded.faults.as_mut().map_or(Ok(()), |faults| faults.follow(&self.settings, tid))
    }

    fn next_sample(&mut self) -> Option<Event> {
        loop {
            let record = self.loaded.ring.next()?;
            let Some((commit, time_ns)) = self.assembly.add(record, &mut self.held_snapshot) else {
                continue;
            };
            if time_ns < self.blind_until_ns {
                self.dropped += 1;
                continue;
            }
            let (pid, tid) = (commit.pid as Pid, commit.tid as Tid);
            if commit.faulted_bytes > 0 {
                let (page, bytes) = (Address(commit.address).page(), commit.faulted_bytes);
                return Some(Event { pid, tid, time_ns, kind: EventKind::Touched { page, bytes } });
            }
            if commit.period == 1 {
                let watched = Address(commit.address).non_null();
                let kind = watched.map_or(EventKind::FellAsleep, EventKind::Triggered);
                return Some(Event { pid, tid, time_ns, kind });
            }
            let thread = self.threads.entry(tid).or_insert_with(|| Thread::new(tid));
            if *thread.period_ns.get_or_insert(commit.period) == commit.period {
                let kind = EventKind::Sampled(SampledCpu::Estimated(
                    (self.period_ns as f64 / self.duty.share) as u64,
                ));
                return Some(Event { pid, tid, time_ns, kind });
            }
        }
    }
}

impl Sampler for Ebpf {
    fn set_plan(&mut self, process: Process, plan: &CapturePlan) {
        let Some(stack) = process.stack_start() else { return };
        // Until its first thread has left its CPU once, the kernel has the pointer from before `exec`.
        if !TRACKS_THREAD_POINTER {
            drop(process.cpu_of(process.0).and_then(Pinned::to));
        }
        let table = plan.links.as_ref().zip(plan.interpreter).and_then(|(links, interpreter)| {
            self.loaded.link_tables.table_for(links, interpreter.frame_size).ok()
        });
        let plan = Plan { table: table.unwrap_or(0), ..plan.into() };
        for pid in [process.0.into(), 0] {
            // A full map drops its oldest plan instead of failing.
            let _ = self.loaded.plans.set(PlanKey { main_stack_end: stack.0, pid }, plan);
        }
    }

    fn trigger(&mut self, tid: Tid, at: Address) -> io::Result<Watchpoint> {
        triggers::check()?;
        let mut watchpoint = Watchpoint::new();
        watchpoint.add(PerfEvent::trigger(tid, at, self.loaded.program.as_fd())?)?;
        Ok(watchpoint)
    }

    fn set_duty(&mut self, share: f64) {
        self.duty.share = share;
    }

    fn longest_sample_ns(&self) -> u64 {
        if self.duty.share < 1.0 {
            (2.0 * self.period_ns.max(SHORTEST_ROUND_NS) as f64 / self.duty.share) as u64
        } else {
            self.period_ns
        }
    }

    fn switched_out(&self, tid: Tid, schedule: Schedule) -> Option<SwitchedOut> {
        self.loaded.switches.as_ref()?.switched_out(tid, schedule)
    }

    fn sample_next_sleep(&self, tid: Tid) -> bool {
        let switches = self.loaded.switches.as_ref();
        switches.is_some_and(|switches| switches.sample_next_sleep(tid).is_ok())
    }

    fn kernel_frames(&self, tid: Tid, schedule: Schedule) -> KernelFrames {
        let Some(stacks) = &self.loaded.kernel_stacks else { return KernelFrames::None };
        match stacks.get::<_, KernelStack>(u64::from(tid)) {
            Ok(stack) if stack.runs == schedule.runs => stack.frames(),
            // It left its CPU before we came, or while the clocks were off.
            _ => std::fs::read_to_string(format!("/proc/{tid}/stack"))
                .map_or(KernelFrames::Unreadable, KernelFrames::Listing),
        }
    }

    fn watch_for_activity(&mut self) -> bool {
        let sees_switches = self.loaded.switches.is_some() && self.settings.waits;
        self.is_watching_for_activity = sees_switches
            && self.duty.share == 1.0
            && self.alarm().is_some()
            && self.loaded.globals.set(global::ACTIVITY, global::WATCHING).is_ok();
        self.is_watching_for_activity
    }

    fn take_activity_ns(&mut self) -> Option<u64> {
        let time_ns = self.loaded.globals.get(global::ACTIVITY).unwrap_or(self.round_start_ns);
        self.is_watching_for_activity = time_ns == global::WATCHING;
        (!self.is_watching_for_activity).then_some(time_ns)
    }

    fn begin_round(&mut self) -> Losses {
        self.round_start_ns = now_ns();
        if let Some(is_on) = self.duty.decide(self.round_start_ns) {
            self.clocks.iter().for_each(|clock| drop(clock.set_enabled(is_on)));
        }
        // In this order, every event that came before a sample of this round is known.
        let filling_up = self.loaded.ring.refill() > 0.1;
        let events = self.tracking.collect(&self.settings);
        // The mappings are listed again before the next round.
        if self.blind_until_ns == u64::MAX {
            self.blind_until_ns = self.round_start_ns;
        }
        if events {
            self.blind_until_ns = u64::MAX;
            // The end of any of them may have been lost.
            self.threads.retain(|&tid, _| Process(tid).is_alive());
        }
        let round_ns = match self.loaded.faults {
            // Faults come in bursts of thousands of samples a second.
            Some(_) => 2 * SHORTEST_ROUND_NS,
            None => SHORTEST_ROUND_NS.max(PERIODS_IN_ROUND * self.settings.period_ns),
        };
        self.next_round_ns =
            self.round_start_ns + if filling_up { URGENT_ROUND_NS } else { round_ns };
        // A sample is lost only to a full ring.
        let total = match std::mem::replace(&mut self.was_filling_up, filling_up) || filling_up {
            true => self.loaded.globals.get(global::LOST_SAMPLES).unwrap_or(self.lost),
            false => self.lost,
        };
        Losses {
            samples: total - std::mem::replace(&mut self.lost, total)
                + std::mem::take(&mut self.dropped),
            events,
            warnings: Vec::new(),
        }
    }

    fn next_event(&mut self, snapshot: &mut Snapshot) -> Option<Event> {
        if self.held.is_none() {
            self.held = self.next_sample();
        }
        let until = self.held.as_ref().map_or(self.round_start_ns, |sample| sample.time_ns);
        if let Some(event) = self.tracking.next_by(until) {
            match event.kind {
                EventKind::Started { .. } => {
                    drop(self.threads.insert(event.tid, Thread::new(event.tid)))
                }
                EventKind::Ended => drop(self.threads.remove(&event.tid)),
                _ => {}
            }
            return Some(event);
        }
        self.held.take().inspect(|_| std::mem::swap(snapshot, &mut self.held_snapshot))
    }

    fn end_round(&mut self) -> u64 {
        if self.is_watching_for_activity { u64::MAX } else { self.next_round_ns }
    }

    fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.tracking.alarm()
    }
}
