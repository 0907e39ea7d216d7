//! How many traps of watchpoints a process can afford. Each takes up to 15 µs of its time, and a
//! busy Rails process would have thousands in a second.

const MOST_AT_ONCE: u64 = 1000;
/// This makes at most 0.06% of a CPU.
const ONE_MORE_EVERY_NS: u64 = 25_000_000;

#[derive(Default)]
pub struct TrapBudget {
    /// By when the traps so far will have been made up for.
    full_ns: u64,
}

impl TrapBudget {
    pub fn spend(&mut self, time_ns: u64) {
        self.full_ns = self.full_ns.max(time_ns) + ONE_MORE_EVERY_NS;
    }

    pub fn is_empty(&self, now_ns: u64) -> bool {
        self.full_ns > now_ns + MOST_AT_ONCE * ONE_MORE_EVERY_NS
    }

    pub fn is_full(&self, now_ns: u64) -> bool {
        self.full_ns <= now_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_collector_never_empties_it_and_a_fast_one_does_within_seconds() {
        const SECOND: u64 = 1_000_000_000;
        let empties_at = |traps_a_second: u64| {
            let mut budget = TrapBudget::default();
            (0..600 * traps_a_second).map(|trap| trap * SECOND / traps_a_second).find(|&time_ns| {
                budget.spend(time_ns);
                budget.is_empty(time_ns)
            })
        };
        assert_eq!(empties_at(39), None);
        assert_eq!(empties_at(1000).map(|time_ns| time_ns / SECOND), Some(1));
    }
}
