//! Following a recording's requests in bounded memory, however many it has.
//!
//! The first reading keeps the slowest. Of the others only the endpoint matters, and only while
//! their samples pass, so the second reading remembers the latest.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::aggregate::{Table, number};
use crate::{Request, RequestKey};

/// A profile lists this many requests at most.
pub const MAX_REQUESTS: usize = 100_000;
/// The endpoints of at least this many of the latest requests are remembered.
const RECENT: usize = 100_000;

/// The slowest requests that have an endpoint, each as it was last announced.
#[derive(Default)]
pub struct Slowest {
    requests: FxHashMap<RequestKey, Request>,
    pub has_dropped: bool,
}

impl Slowest {
    pub fn add(&mut self, request: Request) {
        self.requests.insert(request.key, request);
        if self.requests.len() > MAX_REQUESTS / 2 * 3 {
            self.requests = self.take().into_iter().map(|one| (one.key, one)).collect();
        }
    }

    /// In the order of their keys.
    pub fn take(&mut self) -> Vec<Request> {
        let mut requests: Vec<_> = self.requests.drain().map(|(_, request)| request).collect();
        if requests.len() > MAX_REQUESTS {
            requests.select_nth_unstable_by_key(MAX_REQUESTS, |one| {
                (Reverse(one.duration_ns), one.key)
            });
            requests.truncate(MAX_REQUESTS);
            self.has_dropped = true;
        }
        requests.sort_unstable_by_key(|request| request.key);
        requests
    }
}

/// The endpoints of the latest requests.
#[derive(Default)]
pub struct Recent {
    newer: FxHashMap<RequestKey, u32>,
    older: FxHashMap<RequestKey, u32>,
}

impl Recent {
    pub fn add(&mut self, request: Request, endpoints: &mut Table<String>) {
        if self.newer.len() >= RECENT {
            self.older = std::mem::take(&mut self.newer);
        }
        if let Some(endpoint) = request.endpoint {
            self.newer.insert(request.key, number(endpoints, endpoint));
        }
    }

    pub fn endpoint(&self, key: RequestKey) -> Option<u32> {
        self.newer.get(&key).or(self.older.get(&key)).copied()
    }
}
