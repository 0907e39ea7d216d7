//! The waiting time of M:N threads. The kernel knows nothing of them, so they are only sampled.

use rustc_hash::FxHashMap;
use stackbraid_process::{Backoff, Schedule};
use stackbraid_program::{Awaited, activity};
use stackbraid_runtime::{Carrier, ListedThread, Reading};
use stackbraid_snapshot::Address;

use super::sleeps::{Sleeps, WRITE_EVERY_NS};
use crate::context::{Context, Subject, ThreadStack};
use crate::output::Out;

struct Multiplexed {
    polled_ns: u64,
    backoff: Backoff,
    /// Where it is parked, if it is.
    parked: Option<(Carrier, Reading, ThreadStack)>,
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
                polled_ns: now_ns,
                backoff,
                parked,
                sleeps,
            });
        }
    }

    /// `has_run` says whether any of the process's kernel threads has run since the last poll.
    pub fn poll(&mut self, has_run: bool, subject: &mut Subject, cx: &mut Context<'_>) {
        let (count, now_ns) = (self.threads.len(), cx.system.now_ns());
        self.threads.retain(|&id, thread| {
            let lives =
                !thread.backoff.is_due(count) || thread.poll(id, now_ns, has_run, subject, cx);
            if !lives {
                thread.sleeps.write(&mut cx.out);
            }
            lives
        });
        if now_ns >= self.written_ns + WRITE_EVERY_NS {
            self.write(&mut cx.out);
            self.written_ns = now_ns;
        }
    }

    pub fn write(&mut self, out: &mut Out<'_>) {
        self.threads.values_mut().for_each(|thread| thread.sleeps.write(out));
    }
}

impl Multiplexed {
    /// Returns whether the thread still lives.
    fn poll(
        &mut self,
        id: Address,
        now_ns: u64,
        may_have_moved: bool,
        subject: &mut Subject,
        cx: &mut Context<'_>,
    ) -> bool {
        if let Some((_, _, stack)) = &self.parked {
            self.sleeps.note(stack, self.polled_ns..cx.idle_until_ns, &mut cx.out);
        }
        self.polled_ns = self.polled_ns.max(cx.idle_until_ns);
        let Some(thread) = subject.program.thread(id) else { return false };
        let before = self.parked.take();
        // It may have run and come back to the same depth by another path.
        let kept = before.clone().filter(|(carrier, reading, _)| {
            *carrier == thread.carrier && !may_have_moved && !reading.serving.needs_new_copy()
        });
        self.parked = kept.or_else(|| {
            let reading = subject.program.read_parked(&thread, &mut subject.stack)?;
            let awaited = Awaited::parked(&subject.program, &thread);
            let stack = subject.attribute_wait(None, &reading, &awaited, false, cx);
            Some((thread.carrier, reading, stack))
        });
        if let Some((_, reading, stack)) = &mut self.parked {
            reading.thread = Some(thread.status);
            stack.activity = activity::asleep(reading);
            self.sleeps.note(stack, self.polled_ns..now_ns, &mut cx.out);
        }
        let is_unchanged =
            before.zip(self.parked.as_ref()).is_some_and(|(before, now)| before.2.is(&now.2));
        self.backoff.note(Schedule::default(), !is_unchanged);
        self.polled_ns = now_ns;
        true
    }
}
