//! Finding the stacks that allocate.
//!
//! A heap takes its next page when the last is full, so the stack at that moment is a fair sample of
//! those that allocate there. The one debug register that is left watches one heap at a time, for
//! short windows chosen at random. Each heap's true count of objects is then shared out among its samples.

use std::collections::{BTreeMap, BTreeSet};

use stackbraid_capture::{Sampler, Watchpoint, unless_ended};
use stackbraid_profile::{HeapFigures, SMALLEST_SLOT, Weights};
use stackbraid_runtime::AllocationSite;
use stackbraid_snapshot::{Address, Tid};

use crate::context::ThreadStack;
use crate::output::Out;
use crate::system::System;

const WINDOW_NS: u64 = 2_000_000;
/// A sample costs the target up to 30 µs, so the next window waits this long for each.
const REST_FOR_A_SAMPLE_NS: u64 = 1_200_000;
const REST_FOR_OPENING: u64 = 20;

#[derive(Default)]
pub struct Allocations {
    sites: Vec<AllocationSite>,
    /// The watchpoints of the window that is open.
    window: Option<Vec<Watchpoint>>,
    next_ns: u64,
    samples_in_window: u64,
    /// How long it took to set the watchpoint on every thread.
    opening_ns: u64,
    /// The heaps that have not had their window in this turn.
    waiting: Vec<usize>,
    samples: BTreeMap<usize, Vec<(u64, ThreadStack)>>,
    /// The objects that have been shared out: those of each heap, and in all. `None` before the first reading.
    counted: Option<(Vec<u64>, u64)>,
    /// Why a window got no watchpoint at all.
    pub failure: Option<std::io::Error>,
}

fn counts(figures: &HeapFigures) -> (Vec<u64>, u64) {
    let count = |figures: &stackbraid_profile::Figures| figures.number("total_allocated_objects");
    (figures.stat_heap.iter().map_while(count).collect(), count(&figures.stat).unwrap_or(0))
}

impl Allocations {
    pub fn new(sites: Vec<AllocationSite>) -> Self {
        Self { sites, ..Self::default() }
    }

    /// Opens or closes a window if that is due. Returns when to call again.
    pub fn tick(
        &mut self,
        threads: &BTreeSet<Tid>,
        sampler: &mut dyn Sampler,
        system: &dyn System,
    ) -> u64 {
        let now_ns = system.now_ns();
        if self.counted.is_none() {
            return u64::MAX;
        }
        if now_ns < self.next_ns {
            return self.next_ns;
        }
        if self.window.take().is_some() || self.samples_in_window > 0 {
            let rest_ns = std::mem::take(&mut self.samples_in_window) * REST_FOR_A_SAMPLE_NS
                + self.opening_ns * REST_FOR_OPENING;
            self.next_ns = now_ns + fastrand::u64(rest_ns / 2..=rest_ns * 3 / 2 + WINDOW_NS / 2);
            return self.next_ns;
        }
        if self.waiting.is_empty() {
            self.waiting = (0..self.sites.len()).collect();
            fastrand::shuffle(&mut self.waiting);
        }
        self.window = self.waiting.pop().map(|heap| {
            let (mut watchpoints, mut failure) = (Vec::new(), None);
            for &tid in threads {
                match unless_ended(sampler.trigger(tid, self.sites[heap].0)) {
                    Ok(watchpoint) => watchpoints.extend(watchpoint),
                    Err(error) => failure = Some(error),
                }
            }
            self.failure = if watchpoints.is_empty() { failure } else { None };
            watchpoints
        });
        let opened_ns = system.now_ns();
        (self.next_ns, self.opening_ns) = (opened_ns + WINDOW_NS, opened_ns - now_ns);
        self.next_ns
    }

    /// Takes a sample that a watchpoint set off, if it is one of ours. The collector writes there too.
    pub fn sampled(&mut self, at: Address, time_ns: u64, writer: Option<ThreadStack>) {
        if let Some(heap) = self.sites.iter().position(|site| site.0 == at) {
            self.samples_in_window += 1;
            self.samples.entry(heap).or_default().extend(writer.map(|writer| (time_ns, writer)));
        }
    }

    /// Shares out the objects since the last call. Those of a heap with no sample wait for one.
    pub fn share_out(&mut self, figures: &HeapFigures, out: &mut Out<'_>) {
        let (by_heap, total) = counts(figures);
        let Some(counted) = &mut self.counted else {
            self.counted = Some((by_heap, total));
            return;
        };
        self.samples.retain(|_, samples| !samples.is_empty());
        let slot_size = |heap: usize| {
            figures
                .stat_heap
                .get(heap)
                .and_then(|heap| heap.number("slot_size"))
                .unwrap_or(SMALLEST_SLOT)
        };
        let pages =
            |(&heap, samples): (&usize, &Vec<_>)| samples.len() as f64 / slot_size(heap) as f64;
        let all_pages: f64 = self.samples.iter().map(pages).sum();
        for (heap, samples) in &self.samples {
            let objects = match by_heap.get(*heap).zip(counted.0.get_mut(*heap)) {
                Some((&now, counted)) => now.saturating_sub(std::mem::replace(counted, now)) as f64,
                None => total.saturating_sub(counted.1) as f64 * pages((heap, samples)) / all_pages,
            };
            let weights = Weights {
                allocations: (objects / samples.len() as f64).round() as u64,
                ..Weights::default()
            };
            samples.iter().for_each(|(time_ns, sample)| sample.write(*time_ns, weights, out));
        }
        if !std::mem::take(&mut self.samples).is_empty() {
            counted.1 = total;
        }
    }
}
