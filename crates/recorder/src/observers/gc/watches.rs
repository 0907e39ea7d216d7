//! Keeping watchpoints on the collector in each thread of a process, as its threads come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustix::io::Errno;
use stackbraid_capture::Watchpoint;
use stackbraid_process::LiveMemory;
use stackbraid_runtime::CollectorFields;
use stackbraid_snapshot::Tid;

use crate::context::Probes;

#[derive(Default)]
pub struct Watches(BTreeMap<Tid, Vec<Watchpoint>>);

impl Watches {
    /// Watches the threads that are new. Those for which there is no time are left for the next call.
    pub fn follow(
        &mut self,
        threads: &BTreeSet<Tid>,
        fields: &CollectorFields,
        probes: &mut Probes,
        is_late: impl Fn() -> bool,
    ) -> io::Result<()> {
        if self.0.keys().eq(threads) {
            return Ok(());
        }
        self.0.retain(|tid, _| threads.contains(tid));
        for &tid in threads {
            if self.0.contains_key(&tid) {
                continue;
            }
            let watchpoints = match watch(tid, fields, probes) {
                // perf refuses a thread that is exiting even before that has given up its memory.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => Vec::new(),
                Err(_) if LiveMemory(tid).is_gone() => Vec::new(),
                opened => opened?,
            };
            self.0.insert(tid, watchpoints);
            if is_late() {
                break;
            }
        }
        Ok(())
    }
}

fn watch(tid: Tid, fields: &CollectorFields, probes: &mut Probes) -> io::Result<Vec<Watchpoint>> {
    let reason = probes.watchpoints.watch(tid, fields.reason)?;
    let state = probes.watchpoints.watch(tid, fields.state)?;
    // Without this one, timer samples tell what caused a collection.
    let cause = probes.sampler.trigger(tid, fields.count).ok();
    Ok([reason, state].into_iter().chain(cause).collect())
}
