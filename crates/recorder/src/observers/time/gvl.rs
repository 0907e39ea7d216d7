//! Keeping the time for which a GVL is held within the time that has passed. Each thread's waits are
//! estimated apart from the others', so under contention their sum can come out a little too long.

use std::collections::BTreeMap;

/// Ractors that end are not reported, so past this many the table starts afresh.
const MAX_RACTORS: usize = 1000;

pub struct GvlTime {
    began_ns: u64,
    /// By Ractor.
    held_ns: BTreeMap<Option<u32>, u64>,
}

impl GvlTime {
    pub fn new(began_ns: u64) -> Self {
        Self { began_ns, held_ns: BTreeMap::new() }
    }

    fn of(&mut self, ractor: Option<u32>) -> &mut u64 {
        if self.held_ns.len() > MAX_RACTORS {
            self.held_ns.clear();
        }
        self.held_ns.entry(ractor).or_default()
    }

    /// Notes a holder's time on the CPU.
    pub fn ran(&mut self, ractor: Option<u32>, cpu_ns: u64) {
        *self.of(ractor) += cpu_ns;
    }

    /// Notes a holder's wait, and returns for how much of it the GVL can have been held.
    pub fn waited(&mut self, ractor: Option<u32>, wall_ns: u64, now_ns: u64) -> u64 {
        let passed_ns = now_ns.saturating_sub(self.began_ns);
        let held_ns = self.of(ractor);
        let possible_ns = wall_ns.min(passed_ns.saturating_sub(*held_ns));
        *held_ns += possible_ns;
        possible_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_gvl_is_held_for_no_longer_than_has_passed() {
        let mut gvl = GvlTime::new(1000);
        gvl.ran(Some(1), 70);
        assert_eq!(gvl.waited(Some(1), 20, 1100), 20);
        assert_eq!(gvl.waited(Some(1), 20, 1100), 10);
        assert_eq!(gvl.waited(Some(2), 20, 1100), 20);
    }
}
