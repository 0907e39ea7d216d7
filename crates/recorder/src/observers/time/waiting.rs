//! A wait whose stack has been read, and what later polls must read of it again.

use stackbraid_capture::Wait;
use stackbraid_process::ThreadFiles;
use stackbraid_program::{Awaited, activity};
use stackbraid_runtime::{Reading, StatusWords};
use stackbraid_snapshot::{Snapshot, Tid};

use super::waiters::{Look, Off};
use crate::context::{Context, Subject, ThreadStack};

/// Beside a sleep this long, the wait for a CPU at its end is not worth the polls.
pub const LONG_SLEEP_NS: u64 = 500_000_000;

/// A wait, which lasts for as long as the thread's totals stay the same.
pub struct Waiting {
    pub off: Off,
    pub found_ns: u64,
    /// Since when every poll has found the thread with this stack, in this wait or earlier ones.
    same_since_ns: u64,
    /// What [`Threads::status_words`](stackbraid_runtime::Threads::status_words) last gave.
    status_words: Option<StatusWords>,
    reading: Reading,
    pub stack: ThreadStack,
}

/// What a poll found, until its copy has been read.
#[allow(clippy::large_enum_variant, reason = "each thread has one, for a moment")]
pub enum Found {
    Running,
    SameWait,
    NewWait(Off, Snapshot, Awaited),
    TooShort(Wait),
}

impl Waiting {
    pub fn new(off: Off, found_ns: u64, reading: Reading, stack: ThreadStack) -> Self {
        Self { off, found_ns, same_since_ns: found_ns, status_words: None, reading, stack }
    }

    /// Takes the wait that the poll before found.
    pub fn follows(&mut self, before: &Self) {
        if self.stack.is(&before.stack) {
            self.same_since_ns = before.same_since_ns;
        }
    }

    pub fn is_long_sleep(&self, now_ns: u64) -> bool {
        self.off.wait == Wait::Asleep && now_ns > self.same_since_ns + LONG_SLEEP_NS
    }

    /// A thread that has been woken has the same totals until it gets a CPU.
    pub fn look_again(&mut self, look: &Look<'_>) -> Found {
        if look.switches_ns.end < self.found_ns + LONG_SLEEP_NS {
            let Some(off) = look.off(self.off.schedule) else { return Found::Running };
            self.off.wait = off.wait;
        }
        Found::SameWait
    }

    /// Reads again what another thread can change: its name, and whether it is queued for the GVL.
    pub fn refresh(
        &mut self,
        tid: Tid,
        files: &dyn ThreadFiles,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) {
        let Some((threads, known)) =
            subject.program.runtime_threads().zip(self.reading.thread.as_ref())
        else {
            return;
        };
        let (words, gvl) = (threads.status_words(&subject.program.code, known.id), known.gvl);
        if words == self.status_words {
            return;
        }
        let current = subject.program.thread(known.id);
        // A thread that has woken since the poll may have taken the GVL, which its sleep did not hold.
        if let Some(current) = current
            && (current.status.gvl == gvl || files.schedule() == Some(self.off.schedule))
        {
            self.status_words = words;
            let status = self.reading.thread.insert(current.status);
            self.stack.thread =
                subject.names.key(Some(tid), Some(status), &*cx.system, &mut cx.out);
            self.stack.activity = activity::asleep(&self.reading);
        }
    }
}
