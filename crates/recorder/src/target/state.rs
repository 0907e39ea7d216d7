//! How far the program of a process has come.
//!
//! ```text
//! start, fork, exec ─▶ Native ─ a runtime is mapped ─▶ Starting ─ its VM is found ─▶ Running
//! ```

use stackbraid_profile::Quality;
use stackbraid_runtime::Reading;

use crate::pace::MILLISECOND;

/// A new program or runtime is polled often for this long, since it may be a short one.
const YOUNG_NS: u64 = 300 * MILLISECOND;
/// A runtime that has failed validation for this long is reported.
const OVERDUE_NS: u64 = 3000 * MILLISECOND;
/// New code makes samples urgent for this long after a program began, or after one lost a name.
const URGENT_NS: u64 = 5000 * MILLISECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// No runtime that we know is mapped.
    Native,
    /// One is, but its VM has not been found.
    Starting { next_try_ns: u64 },
    /// Its stacks can be read.
    Running,
}

#[derive(Debug, Clone, Copy)]
pub struct State {
    pub phase: Phase,
    /// When the program began, or its runtime was mapped.
    pub since_ns: u64,
    urgent_since_ns: u64,
}

impl State {
    pub fn new(now_ns: u64) -> Self {
        Self { phase: Phase::Native, since_ns: now_ns, urgent_since_ns: now_ns }
    }

    pub fn is_young(self, now_ns: u64) -> bool {
        now_ns < self.since_ns + YOUNG_NS
    }

    pub fn is_starting(self) -> bool {
        matches!(self.phase, Phase::Starting { .. })
    }

    pub fn is_overdue(self, now_ns: u64) -> bool {
        now_ns > self.since_ns + OVERDUE_NS
    }

    /// Whether the samples after this one should be read as they come. A server meets new code for
    /// hours, and reading its samples singly costs several times as much.
    pub fn is_urgent(&mut self, reading: &Reading, time_ns: u64) -> bool {
        if reading.met_new_code && reading.quality == Quality::Partial {
            self.urgent_since_ns = time_ns;
        }
        reading.met_new_code && time_ns < self.urgent_since_ns + URGENT_NS
    }

    pub fn runtime_mapped(&mut self, now_ns: u64) {
        *self = Self { phase: Phase::Starting { next_try_ns: 0 }, ..Self::new(now_ns) };
    }

    pub fn is_try_due(self, now_ns: u64) -> bool {
        matches!(self.phase, Phase::Starting { next_try_ns } if now_ns >= next_try_ns)
    }

    /// Takes the result of a try to find the VM.
    pub fn tried(&mut self, is_found: bool, now_ns: u64) {
        let rest_ns = if self.is_young(now_ns) { MILLISECOND / 2 } else { 10 * MILLISECOND };
        self.phase = if is_found {
            Phase::Running
        } else {
            Phase::Starting { next_try_ns: now_ns + rest_ns }
        };
    }
}
