//! What a server's reports begin with: its endpoints, its slowest requests, and where those stalled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::category::Category;
use super::profile::Profile;
use super::request::{SLOW_REQUEST_NS, SeenRequest, Spent};
use super::row::FrameId;

/// Where most of a request's time went.
#[derive(Debug, Clone, Copy)]
pub struct Stall {
    /// What the thread did there.
    pub category: Category,
    /// The application's innermost frame, with its line.
    pub own: Option<FrameId>,
    /// The innermost method, which may be that frame.
    pub method: Option<FrameId>,
    /// What it waited on, as an index into a profile's `descriptors`.
    pub descriptor: Option<u32>,
    /// How long it did that in the application's frame.
    pub ns: u64,
}

impl Profile {
    /// The endpoints that have any time, the heaviest first.
    pub fn time_by_endpoint(&self) -> Vec<(u32, Spent)> {
        let mut sums = BTreeMap::<u32, Spent>::new();
        for row in &self.rows {
            if let Some(endpoint) = row.endpoint {
                sums.entry(endpoint).or_default().add(row.activity, &row.weights);
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, spent)| Reverse(spent.total_ns()));
        sums
    }

    /// The slow requests, the slowest first. A limit for each endpoint keeps one that is always
    /// slow from hiding another that stalls now and then.
    pub fn slowest_requests(&self, per_endpoint: usize) -> Vec<&SeenRequest> {
        let slow = self.requests.iter().filter(|request| request.duration_ns >= SLOW_REQUEST_NS);
        let (mut slow, mut counts) = (slow.collect::<Vec<_>>(), vec![0; self.endpoints.len()]);
        slow.sort_by_key(|request| Reverse(request.duration_ns));
        slow.retain(|request| {
            counts[request.endpoint as usize] += 1;
            counts[request.endpoint as usize] <= per_endpoint
        });
        slow
    }

    /// `None` for a request that is not among the slowest, or has no samples.
    pub fn stall(&self, request: &SeenRequest) -> Option<Stall> {
        // Each place's sum, and its heaviest row.
        let mut places = BTreeMap::<_, (u64, (u64, u32))>::new();
        for &(id, ns) in &request.rows {
            let row = &self.rows[id as usize];
            let place = (row.activity.state, self.own_frame(row.stack));
            let (sum, heaviest) = places.entry(place).or_default();
            (*sum, *heaviest) = (sum.saturating_add(ns), (ns, id).max(*heaviest));
        }
        let ((_, own), (ns, (_, id))) = places.into_iter().max_by_key(|&(_, sums)| sums)?;
        let row = &self.rows[id as usize];
        let (category, method) = (Category::of(self, row), self.leaf_method(row.stack));
        Some(Stall { category, own, method, descriptor: row.descriptor, ns })
    }
}
