//! Running the clocks for only a part of the time.
//!
//! A running clock costs each switch of threads several microseconds, to stop and restart its timer.

/// Says when the clocks run, so that they run for a given share of the time.
pub struct Duty {
    pub share: f64,
    is_on: bool,
    decided_ns: u64,
    /// How much longer they should have run by now.
    credit_ns: f64,
}

impl Duty {
    pub fn full() -> Self {
        Self { share: 1.0, is_on: true, decided_ns: 0, credit_ns: 0.0 }
    }

    /// Returns whether they should run from now on, if that is a change.
    pub fn decide(&mut self, now_ns: u64) -> Option<bool> {
        let elapsed = (now_ns - std::mem::replace(&mut self.decided_ns, now_ns)) as f64;
        self.credit_ns = if self.share < 1.0 {
            self.credit_ns + elapsed * (self.share - f64::from(self.is_on))
        } else {
            0.0
        };
        let is_on = self.credit_ns >= 0.0;
        (std::mem::replace(&mut self.is_on, is_on) != is_on).then_some(is_on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clocks_run_for_their_share_of_uneven_rounds() {
        let (mut duty, mut now, mut is_on, mut on_ns) =
            (Duty { share: 0.1, ..Duty::full() }, 0, true, 0);
        for round in 0..10_000 {
            let length = 1 + round % 13;
            (now, on_ns) = (now + length, on_ns + if is_on { length } else { 0 });
            is_on = duty.decide(now).unwrap_or(is_on);
        }
        assert!((on_ns as f64 / now as f64 - 0.1).abs() < 0.001);
    }
}
