//! The CPU time that a thread takes to fall asleep and be woken, which no stop can find it in.

use stackbraid_process::{Schedule, Sleep};

/// Fewer sleeps than this between two polls say too little of what each took.
const FEWEST_SLEEPS: u64 = 4;

/// What one switch costs a thread. It is measured in two ways, and the lesser counts.
#[derive(Default)]
pub struct SwitchCost {
    /// The mean time that it took to wake, when a tick found it doing so.
    waking_ns: Option<u64>,
    /// The least that it has lately run from one sleep to the next.
    between_sleeps_ns: Option<u64>,
    /// Its totals at the last poll, if that found it asleep. Only then are they up to date.
    asleep: Option<Schedule>,
}

impl SwitchCost {
    pub fn polled(&mut self, now: Schedule, sleep: Sleep) {
        let before = std::mem::replace(&mut self.asleep, (sleep != Sleep::Awake).then_some(now));
        let Some((before, now)) = before.zip(self.asleep) else { return };
        let sleeps = now.runs.saturating_sub(before.runs);
        if sleeps >= FEWEST_SLEEPS {
            let each_ns = now.cpu_ns.saturating_sub(before.cpu_ns) / sleeps;
            // It creeps up, so that one quick moment does not count for ever.
            let least_ns = self.between_sleeps_ns.map_or(each_ns, |ns| ns + ns / 8 + 1);
            self.between_sleeps_ns = Some(least_ns.min(each_ns));
        }
    }

    /// Takes the CPU time that it used from a tick at which it was being woken until its stop.
    pub fn woke_and_stopped(&mut self, took_ns: u64) {
        // About a quarter of it goes to the stop.
        let took_ns = took_ns / 4 * 3;
        self.waking_ns = Some((7 * self.waking_ns.unwrap_or(took_ns) + took_ns) / 8);
    }

    /// It is 0 until the thread has been found woken.
    pub fn each_ns(&self) -> u64 {
        self.waking_ns.unwrap_or(0).min(self.between_sleeps_ns.unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use stackbraid_snapshot::Address;

    use super::*;

    const ASLEEP: Sleep = Sleep::At { pc: Address::NULL, sp: Address::NULL, call: None };

    /// Of a thread that took 40 µs to wake and stop. Each poll has its switches and CPU time so far.
    fn cost_us(polls: &[(u64, u64, Sleep)]) -> u64 {
        let mut cost = SwitchCost::default();
        cost.woke_and_stopped(40_000);
        for &(runs, cpu_us, sleep) in polls {
            cost.polled(Schedule { runs, cpu_ns: cpu_us * 1000, queued_ns: 0 }, sleep);
        }
        cost.each_ns() / 1000
    }

    #[test]
    fn a_switch_takes_no_longer_than_a_whole_turn_of_a_loop_of_sleeps() {
        assert_eq!(cost_us(&[(0, 0, ASLEEP), (50, 600, ASLEEP)]), 12);
        assert_eq!(cost_us(&[(0, 0, ASLEEP), (5, 5000, ASLEEP)]), 30, "it works between sleeps");
        assert_eq!(cost_us(&[(0, 0, ASLEEP), (5, 10, Sleep::Awake)]), 30, "those totals are stale");
    }
}
