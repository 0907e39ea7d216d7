//! The threads, processes and requests that the page has, renumbered.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use stackbraid_profile::aggregate::{Profile, SLOW_REQUEST_NS, Table};

/// The page has this many of the slowest requests, and each endpoint's slowest beside them.
const REQUESTS: usize = 1000;
const REQUESTS_OF_AN_ENDPOINT: usize = 10;

/// Each table holds indices into the profile's own.
pub struct Population {
    pub threads: Table<usize>,
    pub processes: Table<u32>,
    /// The slowest first.
    pub requests: Table<usize>,
}

impl Population {
    pub fn of(profile: &Profile) -> Self {
        let threads: BTreeSet<usize> = profile.rows.iter().map(|row| row.thread).collect();
        let processes: BTreeSet<u32> =
            threads.iter().map(|&id| profile.threads[id].process).collect();
        let mut requests: Vec<_> = profile.requests.iter().enumerate().collect();
        requests.retain(|(_, request)| {
            request.duration_ns >= SLOW_REQUEST_NS && threads.contains(&request.thread)
        });
        requests.sort_by_key(|(_, request)| Reverse(request.duration_ns));
        let mut counts = vec![0; profile.endpoints.len()];
        let requests = requests.into_iter().enumerate().filter(|(rank, (_, request))| {
            let count = &mut counts[request.endpoint as usize];
            *count += 1;
            *rank < REQUESTS || *count <= REQUESTS_OF_AN_ENDPOINT
        });
        Self {
            requests: requests.map(|(_, (index, _))| index).collect(),
            threads: threads.into_iter().collect(),
            processes: processes.into_iter().collect(),
        }
    }

    pub fn thread(&self, id: usize) -> u32 {
        self.threads.get_index_of(&id).expect("it has a row") as u32
    }

    pub fn request(&self, index: usize) -> Option<u32> {
        self.requests.get_index_of(&index).map(|index| index as u32)
    }
}
