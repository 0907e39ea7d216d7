//! Whether a server fills one `env` again for each request.
//!
//! A short wait may be over before its request has been copied. The Hash that its stack points at
//! is then still that request's, unless the server reuses it.

use stackbraid_cache::Cache;
use stackbraid_runtime::RequestId;
use stackbraid_snapshot::Address;

/// A new Hash may get its predecessor's address from the GC, but seldom.
const NEW_FOR_EACH_REUSED: u64 = 8;

#[derive(Clone)]
pub struct Reuse {
    /// Each context's last request, and its `env`.
    last: Cache<Address, (RequestId, Address)>,
    new: u64,
    reused: u64,
}

impl Default for Reuse {
    fn default() -> Self {
        Self { last: Cache::new("last requests", |_| 0), new: 0, reused: 0 }
    }
}

impl Reuse {
    /// Says whether what was copied of this `env` is sure to be of the stack's request.
    pub fn is_sure(&mut self, id: RequestId, env: Address, is_late: bool) -> bool {
        let last = self.last.get(&id.context);
        if last.is_some_and(|(last, _)| last.is(id)) {
            return true;
        }
        if is_late && self.new <= NEW_FOR_EACH_REUSED * self.reused {
            return false;
        }
        match last {
            Some((_, last_env)) if last_env == env => self.reused += 1,
            Some(_) => self.new += 1,
            None => {}
        }
        self.last.insert(id.context, (id, env));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_copy_counts_if_it_shows_the_same_request_or_the_server_makes_new_hashes() {
        let id = |digest| RequestId { context: Address(1), digest, object: None };
        for (second_env, is_sure) in [(Address(8), false), (Address(16), true)] {
            let mut reuse = Reuse::default();
            assert!(!reuse.is_sure(id(1), Address(8), true), "nothing is known yet");
            assert!(
                reuse.is_sure(id(1), Address(8), false) && reuse.is_sure(id(2), second_env, false)
            );
            assert!(reuse.is_sure(id(2), second_env, true));
            assert_eq!(reuse.is_sure(id(3), Address(8), true), is_sure);
        }
    }
}
