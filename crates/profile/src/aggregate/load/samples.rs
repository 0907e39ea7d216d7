//! Adding a recording's samples to the rows, the requests and the timeline.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::requests::Recent;
use super::tree::Tree;
use crate::aggregate::pattern::Patterns;
use crate::aggregate::{
    NodeId, Profile, Row, RowId, SLOW_REQUEST_NS, SeenRequest, TimelineSample, number,
};
use crate::*;

/// A request's endpoint may be found after its first samples, so this many samples wait for it.
/// A request that outlasts them is among the slowest, which are known beforehand.
const DELAY: usize = 1 << 15;
/// The stacks of this many of the slowest requests are kept, and of this many of each endpoint's.
const DETAILED: (usize, usize) = (1000, 10);
/// Each client's connection has an address of its own. Waits on further ones go unnamed.
const MAX_DESCRIPTORS: usize = 10_000;

/// A sample, and where in the profile it goes.
pub struct Placed {
    pub sample: Sample,
    pub thread: usize,
    pub stack: NodeId,
    pub is_compiling: bool,
}

pub struct Samples<'a> {
    pub profile: &'a mut Profile,
    pub tree: &'a mut Tree,
    endpoints: Patterns,
    delayed: VecDeque<Placed>,
    recent: Recent,
    /// Each listed request's place in the profile.
    listed: FxHashMap<RequestKey, usize>,
    /// For the slowest requests, by that place, their wall time in each row.
    detailed: FxHashMap<usize, FxHashMap<RowId, u64>>,
    descriptors: FxHashMap<DescriptorKey, u32>,
}

impl<'a> Samples<'a> {
    pub fn new(profile: &'a mut Profile, tree: &'a mut Tree, endpoints: Patterns) -> Self {
        let (delayed, recent, listed, detailed, descriptors) = Default::default();
        Self { profile, tree, endpoints, delayed, recent, listed, detailed, descriptors }
    }

    /// Lists those of these requests that are selected. `threads` has the selected threads.
    pub fn list(&mut self, requests: Vec<Request>, threads: &FxHashMap<ThreadKey, usize>) {
        let profile = &mut *self.profile;
        let first = profile.requests.len();
        for Request { key, thread, endpoint, start_ns, duration_ns, path, is_over } in requests {
            let (Some(&thread), Some(endpoint)) = (threads.get(&thread), endpoint) else {
                continue;
            };
            if self.endpoints.choose(&endpoint) {
                self.listed.insert(key, profile.requests.len());
                profile.requests.push(SeenRequest {
                    id: key.saturating_add(profile.last_request),
                    endpoint: number(&mut self.tree.endpoints, endpoint),
                    thread,
                    start_ns: start_ns.saturating_add(profile.duration_ns),
                    duration_ns,
                    is_over,
                    path,
                    ..SeenRequest::default()
                });
            }
        }
        let mut slowest: Vec<_> = profile.requests.iter().enumerate().skip(first).collect();
        slowest.retain(|(_, request)| request.duration_ns >= SLOW_REQUEST_NS);
        slowest.sort_by_key(|(_, request)| Reverse(request.duration_ns));
        let mut counts = vec![0; self.tree.endpoints.len()];
        for (rank, (place, request)) in slowest.into_iter().enumerate() {
            counts[request.endpoint as usize] += 1;
            if rank < DETAILED.0 || counts[request.endpoint as usize] <= DETAILED.1 {
                self.detailed.insert(place, FxHashMap::default());
            }
        }
    }

    pub fn note_request(&mut self, request: Request) {
        self.recent.add(request, &mut self.tree.endpoints);
    }

    pub fn note_descriptor(&mut self, key: DescriptorKey, descriptor: Descriptor) {
        let known = &mut self.tree.descriptors;
        if known.len() < MAX_DESCRIPTORS || known.contains(&descriptor) {
            self.descriptors.insert(key, number(known, descriptor));
        }
    }

    pub fn push(&mut self, placed: Placed) {
        self.delayed.push_back(placed);
        if self.delayed.len() > DELAY
            && let Some(oldest) = self.delayed.pop_front()
        {
            self.add(oldest);
        }
    }

    pub fn finish(mut self) {
        std::mem::take(&mut self.delayed).into_iter().for_each(|placed| self.add(placed));
        for (place, rows) in self.detailed {
            self.profile.requests[place].rows = rows.into_iter().collect();
        }
        self.profile.requests.iter_mut().for_each(SeenRequest::fit_parts);
    }

    fn is_selected(&self, request: Option<RequestKey>, endpoint: Option<u32>) -> bool {
        let selection = &self.profile.selection;
        let id = request.map(|key| key.saturating_add(self.profile.last_request));
        let is_chosen = |endpoint| self.endpoints.choose(&self.tree.endpoints[endpoint as usize]);
        (selection.request.is_none() || selection.request == id)
            && (selection.endpoints.is_empty() || endpoint.is_some_and(is_chosen))
    }

    fn add(&mut self, Placed { sample, thread, stack, is_compiling }: Placed) {
        let Sample { activity, labels, .. } = sample;
        let listed = labels.request.and_then(|key| self.listed.get(&key).copied());
        let endpoint = match listed {
            Some(place) => Some(self.profile.requests[place].endpoint),
            None => labels.request.and_then(|key| self.recent.endpoint(key)),
        };
        let Some(weights) = within_span(&sample, &self.profile.selection.span) else { return };
        if !self.is_selected(labels.request, endpoint) {
            return;
        }
        let descriptor = labels.descriptor.and_then(|key| self.descriptors.get(&key).copied());
        let row = Row { endpoint, descriptor, ..Row::new(thread, activity, stack, weights) };
        let (row, profile) = (self.tree.add_row(row), &mut *self.profile);
        if is_compiling {
            profile.compiling_ns = profile.compiling_ns.saturating_add(weights.cpu_ns);
        }
        if let Some(place) = listed {
            profile.requests[place].spent.add(activity, &weights);
            if let Some(rows) = self.detailed.get_mut(&place) {
                let sum = rows.entry(row).or_default();
                *sum = sum.saturating_add(weights.wall_ns);
            }
        }
        if profile.selection.detail.timeline {
            // Recordings are laid end to end.
            let start_ns = sample.start_ns.max(profile.selection.span.start);
            let start_ns = start_ns.saturating_add(profile.duration_ns);
            profile.timeline.push(TimelineSample::new(row, start_ns, weights, listed));
        }
    }
}

/// A timer sample is in or out; an interval is cut to the span.
fn within_span(sample: &Sample, span: &std::ops::Range<u64>) -> Option<Weights> {
    let weights = sample.weights;
    if weights.samples > 0 || weights.wall_ns == 0 {
        return span.contains(&sample.start_ns).then_some(weights);
    }
    let end = sample.start_ns.saturating_add(weights.wall_ns).min(span.end);
    let wall_ns = end.checked_sub(sample.start_ns.max(span.start)).filter(|&inside| inside > 0)?;
    Some(Weights { wall_ns, cpu_ns: weights.cpu_ns.min(wall_ns), ..weights })
}
