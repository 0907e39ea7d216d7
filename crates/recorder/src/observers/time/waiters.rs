//! Copying the threads that are off the CPU, without stopping or waking them.

use stackbraid_capture::{Sampler, Wait};
use stackbraid_process::{Call, Schedule, Sleep, ThreadFiles};
use stackbraid_program::Sleepers;
use stackbraid_runtime::ListedThread;
use stackbraid_snapshot::{Registers, Snapshot, Tid};

use crate::context::Subject;
use crate::system::System;

/// For how long a thread whose wait was missed is watched for its next.
const PATIENCE_NS: u64 = 2_000_000;
/// So many of its next waits are tried. Each copy is quicker than the last, as the caches warm.
const MAX_TRIES: u32 = 3;

/// A thread that is off the CPU.
#[derive(Clone, Copy)]
pub struct Off {
    /// It stands still for as long as these totals do.
    pub schedule: Schedule,
    pub wait: Wait,
    pub registers: Registers,
    /// The system call that it sleeps in.
    pub call: Option<Call>,
}

/// One thread, at the moment of a poll.
pub struct Look<'a> {
    pub tid: Tid,
    pub files: &'a dyn ThreadFiles,
    pub sampler: &'a dyn Sampler,
    /// From the thread's start, since an earlier one may have had its id, until we woke.
    pub switches_ns: std::ops::Range<u64>,
}

impl Look<'_> {
    /// `None` if it was on a CPU when we woke, or if that is all that can be told.
    pub fn off(&self, schedule: Schedule) -> Option<Off> {
        if let Sleep::At { pc, sp, call } = self.files.sleep()? {
            return Some(Off {
                schedule,
                wait: Wait::Asleep,
                registers: Registers::at(pc, sp),
                call,
            });
        }
        let out = self.sampler.switched_out(self.tid, schedule)?;
        let wait = match out.was_preempted {
            _ if out.time_ns < self.switches_ns.start => return None,
            true if out.time_ns >= self.switches_ns.end => return None,
            true => Wait::Preempted,
            false => Wait::Woken,
        };
        Some(Off { schedule, wait, registers: out.registers, call: None })
    }

    /// The thread's next sleep, if it begins in time.
    fn next(&self, missed: Off, deadline_ns: u64, system: &dyn System) -> Option<Off> {
        while system.now_ns() < deadline_ns {
            let schedule = self.files.schedule()?;
            // As often as not it falls asleep between the two reads, and the first totals are stale.
            if schedule.runs > missed.schedule.runs
                && let Some(off) = self.off(schedule)
                && self.files.schedule() == Some(schedule)
            {
                return Some(off);
            }
        }
        None
    }
}

/// What came of copying a wait.
#[allow(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Copied {
    Whole(Off),
    /// It ended first, and the next is not copied, or not yet.
    TooShort,
    /// It ended first, and the thread ran on.
    Missed,
}

/// Copies the waits of one program's threads.
pub struct Waiters {
    pub sleepers: Sleepers,
    /// The runtime's threads.
    pub listed: Vec<ListedThread>,
}

impl Waiters {
    pub fn new(subject: &Subject) -> Self {
        Self { sleepers: Sleepers::new(&subject.program), listed: Vec::new() }
    }

    /// Every wait is missed if the poll comes in its last microseconds, so short ones would get less
    /// than their time. The next wait stands in for a missed one: each is as likely to be either.
    pub fn copy(
        &mut self,
        look: &Look<'_>,
        off: Off,
        subject: &Subject,
        system: &dyn System,
        snapshot: &mut Snapshot,
    ) -> Copied {
        if self.copy_once(look, off, subject, snapshot) {
            return Copied::Whole(off);
        }
        if off.wait == Wait::Preempted {
            return Copied::Missed;
        }
        if look.sampler.sample_next_sleep(look.tid) {
            return Copied::TooShort;
        }
        let (mut missed, deadline_ns) = (off, system.now_ns() + PATIENCE_NS);
        for tries in 0..MAX_TRIES {
            match look.next(missed, deadline_ns, system) {
                Some(next) if next.wait == Wait::Preempted => return Copied::Missed,
                Some(next) if self.copy_once(look, next, subject, snapshot) => {
                    return Copied::Whole(Off { wait: off.wait, ..next });
                }
                Some(next) => missed = next,
                None if tries == 0 => return Copied::Missed,
                None => break,
            }
        }
        Copied::TooShort
    }

    /// Says whether the thread stood still.
    pub fn copy_once(
        &mut self,
        look: &Look<'_>,
        off: Off,
        subject: &Subject,
        snapshot: &mut Snapshot,
    ) -> bool {
        let (tid, sleepers) = (look.tid, &mut self.sleepers);
        let listed = self.listed.iter().find(|thread| sleepers.carries(tid, thread));
        let ids = [subject.names.runtime_id(tid), listed.map(|thread| thread.status.id)];
        let mut candidates = ids.into_iter().filter_map(|id| subject.program.thread(id?));
        let thread = candidates.find(|thread| sleepers.carries(tid, thread));
        snapshot.kernel = look.sampler.kernel_frames(tid, off.schedule);
        sleepers.copy(
            &subject.program,
            (look.files, off.schedule),
            off.registers,
            thread.as_ref(),
            snapshot,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use stackbraid_snapshot::Address;

    use super::*;
    use crate::tests::fake::Fake;

    const RUNNING: Schedule = Schedule { cpu_ns: 10, queued_ns: 0, runs: 2 };
    const ASLEEP: Schedule = Schedule { cpu_ns: 25, ..RUNNING };

    /// It falls asleep just after its totals have been read for the first time.
    struct FallingAsleep(Cell<Schedule>);

    impl ThreadFiles for FallingAsleep {
        fn schedule(&self) -> Option<Schedule> {
            Some(self.0.replace(ASLEEP))
        }

        fn sleep(&self) -> Option<Sleep> {
            Some(Sleep::At { pc: Address(0x1000), sp: Address(0x2000), call: None })
        }
    }

    #[test]
    fn the_next_sleep_has_the_totals_that_it_began_with() {
        let (files, fake) = (FallingAsleep(RUNNING.into()), Fake::default());
        let look = Look { tid: 1, files: &files, sampler: &fake, switches_ns: 0..0 };
        let missed = look.off(Schedule { runs: 1, ..RUNNING }).unwrap();
        assert_eq!(look.next(missed, 1, &fake).unwrap().schedule, ASLEEP);
    }
}
