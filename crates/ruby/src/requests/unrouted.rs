//! Requests that were sampled in middleware, before Rails had routed them.
//!
//! A short request has no second sample, so its `env` is read again a moment later. That is the same
//! request if it has the same method and the same String as its path, and if the Hash is sure to be
//! alive: no GC has run, or the request's frame still holds it.

use std::time::Duration;

use stackbraid_runtime::{Endpoint, RequestId, Routed};
use stackbraid_snapshot::{Address, Frozen};

use super::env::{Env, RequestLine};
use super::keys::{self, Keys};
use super::mounts::Mounts;
use crate::gc::{Lifetime, Moment};
use crate::names::{Lookup, Names, NamingError};
use crate::object::Heap;

/// One that is still not routed has been answered by middleware, or is slow enough to be sampled again.
const MAX_TRIES: u32 = 18;
/// The rest between tries doubles after every three. A short request is over in a millisecond.
const FIRST_REST: Duration = Duration::from_micros(200);
const MAX_REQUESTS: usize = 256;

pub struct Request {
    pub id: RequestId,
    pub env: Address,
    /// Where its frame holds `env`.
    pub variable: Address,
    pub line: RequestLine,
    /// When `env` was last known to be in use.
    pub in_use: Moment,
}

/// Each with the tries that it has had.
#[derive(Default)]
pub struct Unrouted(Vec<(Request, u32)>);

/// A fork serves none of its parent's requests.
impl Clone for Unrouted {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Request {
    fn read<'a>(
        &self,
        keys: &'a mut Keys,
        lookup: &mut Lookup<'_>,
    ) -> Result<Env<'a>, NamingError> {
        let entries = keys::entries(lookup.heap, self.env)?.unwrap_or_default();
        let mut env = Env { keys, entries };
        let is_same = env.request_line(lookup)?.as_ref() == Some(&self.line);
        if is_same { Ok(env) } else { Err(NamingError::NotCopied) }
    }

    fn endpoint(
        &mut self,
        (keys, mounts): (&mut Keys, &Mounts),
        lookup: &mut Lookup<'_>,
    ) -> Result<Option<Endpoint>, NamingError> {
        let is_held = lookup.heap.objects.memory.pointer(self.variable) == Some(self.env);
        if is_held {
            self.in_use = lookup.sampled;
        }
        let mut read = || {
            let endpoint = self.read(keys, lookup)?.routed(lookup, mounts, self.line.method)?;
            if endpoint.is_none() {
                return Ok(None);
            }
            // The table may have been filled for the next request while we read it.
            self.read(keys, lookup)?;
            let is_alive = |now| Lifetime::new(self.in_use, false).spans(now);
            if lookup.now().is_some_and(is_alive) {
                Ok(endpoint)
            } else {
                Err(NamingError::TooLate)
            }
        };
        match read() {
            Err(NamingError::TooLate) if is_held => Ok(None),
            found => found,
        }
    }
}

impl Unrouted {
    pub fn add(&mut self, request: Request) {
        self.forget(request.id);
        if self.0.len() < MAX_REQUESTS && request.line.string.is_some() {
            self.0.push((request, 0));
        }
    }

    pub fn forget(&mut self, id: RequestId) {
        self.0.retain(|(request, _)| !request.id.is(id));
    }

    /// Those that have been routed since.
    pub fn take_routed(
        &mut self,
        (keys, mounts): (&mut Keys, &Mounts),
        names: &Names,
        heap: Heap<'_>,
    ) -> Routed {
        let (mut found, nothing_copied) = (Vec::new(), Frozen::default());
        self.0.retain_mut(|(request, tries)| {
            let Some(mut lookup) = names.lookup_now(heap, &nothing_copied) else { return false };
            *tries += 1;
            match request.endpoint((keys, mounts), &mut lookup) {
                Ok(None) => return *tries < MAX_TRIES,
                Ok(Some(endpoint)) => found.push((request.id, endpoint)),
                Err(error) => tracing::debug!("a request has no endpoint: {error}"),
            }
            false
        });
        let rest = |(_, tries): &(Request, u32)| FIRST_REST * (1 << (tries / 3));
        Routed { found, retry_after: self.0.iter().map(rest).min() }
    }
}
