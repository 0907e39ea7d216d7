//! Finding the stacks that allocate.
//!
//! A heap takes its next page when the last is full, so the stack at that moment is a fair draw
//! among those that allocate there. The one watchpoint that is left visits the heaps for moments
//! chosen at random. Each heap's true count of objects is then shared out among its own draws.

use std::collections::{BTreeMap, BTreeSet};

use stackbraid_capture::Watchpoint;
use stackbraid_profile::{HeapFigures, SMALLEST_SLOT, Weights};
use stackbraid_runtime::AllocationSite;
use stackbraid_snapshot::{Address, Tid};

use crate::output::Out;
use crate::target::Shared;
use crate::wall::Sighting;

const VISIT_NS: u64 = 2_000_000;
/// A draw costs the target up to 30 µs, so the next visit waits this long for each.
const REST_FOR_A_DRAW_NS: u64 = 1_200_000;
const REST_FOR_OPENING: u64 = 20;

pub struct Allocations {
    sites: Vec<AllocationSite>,
    visit: Option<Vec<Watchpoint>>,
    next_ns: u64,
    draws_in_visit: u64,
    /// How long it took to set the watchpoint on every thread.
    opening_ns: u64,
    /// The heaps that are still to be visited in this turn.
    agenda: Vec<usize>,
    draws: BTreeMap<usize, Vec<(u64, Sighting)>>,
    /// The objects that have been shared out: those of each heap, and in all.
    counted: (Vec<u64>, u64),
}

fn counts(figures: &HeapFigures) -> (Vec<u64>, u64) {
    let count = |figures: &stackbraid_profile::Figures| figures.number("total_allocated_objects");
    (figures.stat_heap.iter().map_while(count).collect(), count(&figures.stat).unwrap_or(0))
}

impl Allocations {
    pub fn new(sites: Vec<AllocationSite>, figures: &HeapFigures) -> Self {
        Self {
            sites,
            visit: None,
            next_ns: 0,
            draws_in_visit: 0,
            opening_ns: 0,
            agenda: Vec::new(),
            draws: BTreeMap::new(),
            counted: counts(figures),
        }
    }

    /// Begins or ends a visit if that is due. Returns when to call again.
    pub fn rotate(&mut self, threads: &BTreeSet<Tid>, now_ns: u64, shared: &mut Shared) -> u64 {
        if now_ns < self.next_ns {
            return self.next_ns;
        }
        if self.visit.take().is_some() || self.draws_in_visit > 0 {
            let rest_ns = std::mem::take(&mut self.draws_in_visit) * REST_FOR_A_DRAW_NS
                + self.opening_ns * REST_FOR_OPENING;
            self.next_ns = now_ns + fastrand::u64(rest_ns / 2..=rest_ns * 3 / 2 + VISIT_NS / 2);
            return self.next_ns;
        }
        if self.agenda.is_empty() {
            self.agenda = (0..self.sites.len()).collect();
            fastrand::shuffle(&mut self.agenda);
        }
        self.visit = self.agenda.pop().map(|heap| {
            let watch = |&tid| shared.sampler.trigger(tid, self.sites[heap].0).ok();
            threads.iter().filter_map(watch).collect()
        });
        let opened_ns = stackbraid_process::now_ns();
        (self.next_ns, self.opening_ns) = (opened_ns + VISIT_NS, opened_ns - now_ns);
        self.next_ns
    }

    /// Takes a sample that a watchpoint set off, if it is one of ours. The collector writes there too.
    pub fn drawn(&mut self, at: Address, time_ns: u64, sighting: Option<Sighting>) {
        if let Some(heap) = self.sites.iter().position(|site| site.0 == at) {
            self.draws_in_visit += 1;
            self.draws
                .entry(heap)
                .or_default()
                .extend(sighting.map(|sighting| (time_ns, sighting)));
        }
    }

    /// Shares out the objects since the last call. Those of a heap with no draw wait for one.
    pub fn settle(&mut self, figures: &HeapFigures, out: &mut Out<'_>) {
        let (by_heap, total) = counts(figures);
        self.draws.retain(|_, draws| !draws.is_empty());
        let slot_size = |heap: usize| {
            figures
                .stat_heap
                .get(heap)
                .and_then(|heap| heap.number("slot_size"))
                .unwrap_or(SMALLEST_SLOT)
        };
        let pages = |(&heap, draws): (&usize, &Vec<_>)| draws.len() as f64 / slot_size(heap) as f64;
        let all_pages: f64 = self.draws.iter().map(pages).sum();
        for (heap, draws) in &self.draws {
            let objects = match by_heap.get(*heap).zip(self.counted.0.get_mut(*heap)) {
                Some((&now, counted)) => now.saturating_sub(std::mem::replace(counted, now)) as f64,
                None => {
                    total.saturating_sub(self.counted.1) as f64 * pages((heap, draws)) / all_pages
                }
            };
            let weights = Weights {
                allocations: (objects / draws.len() as f64).round() as u64,
                ..Weights::default()
            };
            draws.iter().for_each(|(time_ns, draw)| {
                out.sample(draw.thread, *time_ns, draw.activity, weights, &draw.stack)
            });
        }
        if !std::mem::take(&mut self.draws).is_empty() {
            self.counted.1 = total;
        }
    }
}
