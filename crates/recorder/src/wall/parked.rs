//! The waiting time of M:N threads. The kernel knows nothing of them, so they are only sampled.

use rustc_hash::FxHashMap;
use stackbraid_process::{Backoff, Schedule};
use stackbraid_runtime::{Carrier, ListedThread, Reading};
use stackbraid_snapshot::Address;

use super::ledger::{Sighting, Sleeps};
use super::{Context, sleepers};
use crate::activity;
use crate::output::Out;

const WRITE_EVERY_NS: u64 = 1_000_000_000;

struct Multiplexed {
    looked_ns: u64,
    backoff: Backoff,
    /// Where it is parked, if it is.
    parked: Option<(Carrier, Reading, Sighting)>,
    sleeps: Sleeps,
}

#[derive(Default)]
pub struct ParkedThreads {
    threads: FxHashMap<Address, Multiplexed>,
    written_ns: u64,
}

impl ParkedThreads {
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn adopt(&mut self, listed: &[ListedThread], now_ns: u64) {
        for thread in listed.iter().filter(|thread| thread.status.is_multiplexed) {
            let (backoff, parked, sleeps) = Default::default();
            self.threads.entry(thread.status.id).or_insert(Multiplexed {
                looked_ns: now_ns,
                backoff,
                parked,
                sleeps,
            });
        }
    }

    /// `has_run` says whether any of the process's kernel threads has run since the last look.
    pub fn look(
        &mut self,
        context: &mut Context<'_>,
        now_ns: u64,
        has_run: bool,
        out: &mut Out<'_>,
    ) {
        let crowd = self.threads.len();
        self.threads.retain(|&id, thread| {
            let lives =
                !thread.backoff.is_due(crowd) || thread.look(context, id, now_ns, has_run, out);
            if !lives {
                thread.sleeps.write(thread.sleeps.seen_ns(), out);
            }
            lives
        });
        if now_ns >= self.written_ns + WRITE_EVERY_NS {
            self.write(out);
            self.written_ns = now_ns;
        }
    }

    pub fn write(&mut self, out: &mut Out<'_>) {
        self.threads
            .values_mut()
            .for_each(|thread| thread.sleeps.write(thread.sleeps.seen_ns(), out));
    }
}

impl Multiplexed {
    /// Returns whether the thread still lives.
    fn look(
        &mut self,
        context: &mut Context<'_>,
        id: Address,
        now_ns: u64,
        may_have_moved: bool,
        out: &mut Out<'_>,
    ) -> bool {
        let Some(thread) =
            context.program.threads().and_then(|runtime| runtime.get(&context.program.code, id))
        else {
            return false;
        };
        let before = self.parked.take();
        // It may have run and come back to the same depth by another path.
        let kept =
            before.clone().filter(|(carrier, ..)| *carrier == thread.carrier && !may_have_moved);
        self.parked = kept.or_else(|| {
            let reading = sleepers::read_parked(context.program, &thread, context.stack)?;
            Some((thread.carrier, reading.clone(), context.sighting(None, &reading, out)))
        });
        if let Some((_, reading, sighting)) = &mut self.parked {
            reading.thread = Some(thread.status);
            sighting.activity = activity::asleep(reading);
            self.sleeps.note(sighting, self.looked_ns..now_ns);
        }
        let is_unchanged =
            before.zip(self.parked.as_ref()).is_some_and(|(before, now)| before.2.is(&now.2));
        self.backoff.note(Schedule::default(), !is_unchanged);
        self.looked_ns = now_ns;
        true
    }
}
