//! Making a process's CPU time add up to what its CPU clock says.

use stackbraid_profile::State;

use crate::context::{Context, Subject};

pub struct CpuTime {
    /// The clock when we began, and when we last read it.
    clock_ns: std::ops::Range<u64>,
}

impl CpuTime {
    pub fn new(clock_ns: u64) -> Self {
        Self { clock_ns: clock_ns..clock_ns }
    }

    /// Takes a reading of the clock, which can't be read once the process has been reaped. Says
    /// whether the process may have run since the last.
    pub fn read(&mut self, clock_ns: Option<u64>) -> bool {
        let has_run = clock_ns != Some(self.clock_ns.end);
        self.clock_ns.end = self.clock_ns.end.max(clock_ns.unwrap_or(0));
        has_run
    }

    /// Writes the rest, unless it is no more than sampling's own error.
    pub fn finish(
        self,
        time_ns: u64,
        written_ns: u64,
        period_ns: u64,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) {
        let total_ns = self.clock_ns.end - self.clock_ns.start;
        let unseen_ns = total_ns.saturating_sub(written_ns);
        if unseen_ns > (total_ns / 50).max(4 * period_ns) {
            let thread = subject.thread_key(None, cx);
            cx.out.unseen(thread, time_ns.saturating_sub(unseen_ns), State::Running, unseen_ns);
        }
    }
}
