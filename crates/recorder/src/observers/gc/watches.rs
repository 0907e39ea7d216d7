//! Keeping watchpoints on the collector in each thread of a process, as its threads come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use stackbraid_capture::{Watchpoint, unless_ended};
use stackbraid_process::LiveMemory;
use stackbraid_runtime::Watched;
use stackbraid_snapshot::Tid;

use crate::context::Probes;

#[derive(Default)]
pub struct Watches(BTreeMap<Tid, Vec<Watchpoint>>);

impl Watches {
    /// Watches the threads that are new. Those for which there is no time are left for the next call.
    pub fn follow(
        &mut self,
        threads: &BTreeSet<Tid>,
        watched: &Watched,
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
            let watchpoints = match unless_ended(watch(tid, watched, probes)) {
                Err(_) if LiveMemory(tid).is_gone() => Vec::new(),
                opened => opened?.unwrap_or_default(),
            };
            self.0.insert(tid, watchpoints);
            if is_late() {
                break;
            }
        }
        Ok(())
    }
}

fn watch(tid: Tid, watched: &Watched, probes: &mut Probes) -> io::Result<Vec<Watchpoint>> {
    let words = watched.words.iter().map(|&word| probes.watchpoints.watch(tid, word));
    let mut watchpoints = words.collect::<io::Result<Vec<_>>>()?;
    // Without this one, timer samples tell what caused a collection.
    watchpoints.extend(watched.trigger.and_then(|at| probes.sampler.trigger(tid, at).ok()));
    Ok(watchpoints)
}
