//! Deciding that a request has run for so long that the flight recorder should be written.

use stackbraid_profile::text::{duration, printable};
use stackbraid_profile::{Request, RequestKey};

/// Fires for a slow request, but not twice for one, and not more often than a limit.
pub struct SlowRequestTrigger {
    longest_ns: u64,
    every_ns: u64,
    /// Before this time it does not fire again.
    quiet_until_ns: u64,
    /// Those that it has fired for, and that are not over.
    reported: Vec<RequestKey>,
}

impl SlowRequestTrigger {
    /// Fires for a request that has run for over `longest_ns`, at most once in `every_ns`.
    pub fn new(longest_ns: u64, every_ns: u64) -> Self {
        Self { longest_ns, every_ns, quiet_until_ns: 0, reported: Vec::new() }
    }

    /// Takes each announcement of a request. Returns why to write, as a clause.
    pub fn check(&mut self, request: &Request) -> Option<String> {
        if let Some(place) = self.reported.iter().position(|&key| key == request.key) {
            if request.is_over {
                self.reported.swap_remove(place);
            }
            return None;
        }
        let now_ns = request.start_ns.saturating_add(request.duration_ns);
        if request.duration_ns <= self.longest_ns || now_ns < self.quiet_until_ns {
            return None;
        }
        let endpoint = printable(request.endpoint.as_deref()?);
        self.quiet_until_ns = now_ns.saturating_add(self.every_ns);
        if !request.is_over {
            self.reported.push(request.key);
        }
        Some(format!(
            "request {} ({endpoint}) had run for {}",
            request.key,
            duration(request.duration_ns)
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_fires_once_for_a_request_and_keeps_to_its_limit() {
        let mut trigger = SlowRequestTrigger::new(2, 60);
        let mut fires = |key, start_ns, duration_ns| {
            let endpoint = Some("A#b".into());
            trigger
                .check(&Request { key, start_ns, duration_ns, endpoint, ..Request::default() })
                .is_some()
        };
        assert!(!fires(1, 0, 2));
        assert!(fires(1, 0, 3));
        assert!(!fires(2, 50, 5), "too soon");
        assert!(!fires(1, 0, 100), "the same request");
        assert!(fires(3, 100, 5));
    }
}
