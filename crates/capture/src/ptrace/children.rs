//! Finding new children on a kernel that does not list them.

use stackbraid_process::{Process, now_ns};
use stackbraid_snapshot::Pid;

/// The most ids that one round tries.
const MAX_NEW_IDS: Pid = 200;
/// All of `/proc` is read this often, for what the ids missed and for orphans that have ended.
const READ_ALL_EVERY_NS: u64 = 1_000_000_000;

/// The ids that the kernel has given out lately.
pub struct NewIds {
    /// The last that it had given out, two rounds ago and one.
    last: [Pid; 2],
}

impl NewIds {
    pub fn new() -> Self {
        Self { last: [Process::last_id().unwrap_or(0); 2] }
    }

    /// An id is given out a moment before its process shows, so each comes twice. Some are threads'.
    pub fn take(&mut self) -> impl Iterator<Item = Process> + use<> {
        let [first, previous] = self.last;
        let last = Process::last_id().unwrap_or(previous);
        self.last = [previous, last];
        (first.max(last.saturating_sub(MAX_NEW_IDS)) + 1..=last).map(Process)
    }
}

pub struct ChildSearch {
    ids: NewIds,
    next_reading_ns: u64,
}

impl ChildSearch {
    pub fn new() -> Self {
        Self { ids: NewIds::new(), next_reading_ns: 0 }
    }

    /// Processes that may be new, each with its parent.
    pub fn candidates(&mut self) -> Vec<(Process, Process)> {
        let new = self.ids.take();
        if now_ns() >= self.next_reading_ns {
            self.next_reading_ns = now_ns() + READ_ALL_EVERY_NS;
            return Process::all_with_parents();
        }
        let processes = new.filter(|id| id.status_field("Tgid") == Some(id.0.to_string()));
        processes.filter_map(|process| Some((process, process.parent()?))).collect()
    }
}
