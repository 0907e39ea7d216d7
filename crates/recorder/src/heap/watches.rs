//! Keeping watchpoints on the collector in each thread of a process, as its threads come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use stackbraid_capture::Watchpoint;
use stackbraid_process::{LiveMemory, now_ns};
use stackbraid_runtime::CollectorFields;
use stackbraid_snapshot::Tid;

use crate::target::Shared;

#[derive(Default)]
pub struct Watches(BTreeMap<Tid, Vec<Watchpoint>>);

impl Watches {
    /// Watches the threads that are new. Those for which there is no time are left for the next call.
    pub fn follow(
        &mut self,
        threads: &BTreeSet<Tid>,
        places: &CollectorFields,
        until_ns: u64,
        shared: &mut Shared,
    ) -> io::Result<()> {
        if self.0.keys().eq(threads) {
            return Ok(());
        }
        self.0.retain(|tid, _| threads.contains(tid));
        for &tid in threads {
            if self.0.contains_key(&tid) {
                continue;
            }
            let watchpoints = match watch(tid, places, shared) {
                Err(_) if LiveMemory(tid).is_gone() => Vec::new(),
                opened => opened?,
            };
            self.0.insert(tid, watchpoints);
            if now_ns() > until_ns {
                break;
            }
        }
        Ok(())
    }
}

fn watch(tid: Tid, places: &CollectorFields, shared: &mut Shared) -> io::Result<Vec<Watchpoint>> {
    let reason = shared.watchpoints.watch(tid, places.reason)?;
    let state = shared.watchpoints.watch(tid, places.state)?;
    // Without this one, timer samples tell what caused a collection.
    let cause = shared.sampler.trigger(tid, places.count).ok();
    Ok([reason, state].into_iter().chain(cause).collect())
}
