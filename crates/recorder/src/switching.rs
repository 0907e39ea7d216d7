//! Easing off on a target that switches threads very often, since clocks and watchpoints both add
//! to the cost of every switch.

/// The switches in a second, with a clock running, that cost a target about 3%.
const AFFORDABLE: f64 = 4000.0;
/// Below this many in a second nothing is eased.
const HEAVY: f64 = 20_000.0;
const MEASURE_FOR_NS: u64 = 50_000_000;

/// Measures how often the busiest process switches.
#[derive(Default)]
pub struct Switching {
    since_ns: u64,
}

impl Switching {
    /// Whether a measurement is due.
    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.since_ns + MEASURE_FOR_NS
    }

    /// The share of the time for which a process with this many switches since the last
    /// measurement can afford to be sampled.
    pub fn affordable_share(&self, switches: u64, now_ns: u64) -> f64 {
        let rate = switches as f64 * 1e9 / (now_ns - self.since_ns) as f64;
        if rate < HEAVY { 1.0 } else { AFFORDABLE / rate }
    }

    /// Begins the next measurement.
    pub fn restart(&mut self, now_ns: u64) {
        self.since_ns = now_ns;
    }
}
