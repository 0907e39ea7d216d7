//! Why a push failed, and for how long it is worth trying again.

use std::time::Duration;

/// Counted from the end of a profile's time. Pyroscope refuses what is older than an hour.
const THROUGH_AN_OUTAGE: Duration = Duration::from_secs(30 * 60);
/// Counted from the first try. The server may never take this profile, while it would the next.
const WHILE_OTHERS_WAIT: Duration = Duration::from_secs(20);
/// However long `Retry-After` has us wait.
const FEWEST_TRIES: u32 = 3;

pub struct Failure {
    /// `None` if no answer came.
    pub status: Option<u16>,
    pub cause: String,
    pub retry_after: Option<Duration>,
}

/// How far the sending of one profile has come.
pub struct Tries {
    /// Those that the server has answered, and the time since the first of them.
    pub answered: u32,
    pub answered_for: Duration,
    /// The time since the profile was queued.
    pub age: Duration,
    /// The profile before was given up too, so the fault is the server's.
    pub is_outage: bool,
}

impl Failure {
    /// The statuses are those that Connect gives to its codes, and those of proxies.
    pub fn may_pass(&self) -> bool {
        self.status.is_none_or(|status| matches!(status, 408 | 429 | 499..))
    }

    /// No server has looked at the profile.
    pub fn is_unreachable(&self) -> bool {
        self.status.is_none_or(|status| matches!(status, 502..=504))
    }

    pub fn is_worth_another(&self, tries: &Tries) -> bool {
        let has_time = self.is_unreachable()
            || tries.is_outage
            || tries.answered < FEWEST_TRIES
            || tries.answered_for < WHILE_OTHERS_WAIT;
        self.may_pass() && has_time && tries.age < THROUGH_AN_OUTAGE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many seconds a profile is given up, with a try in each.
    fn given_up_after(status: Option<u16>, is_outage: bool) -> u64 {
        let failure = Failure { status, cause: String::new(), retry_after: None };
        let tries = |seconds| {
            let time = Duration::from_secs(seconds);
            Tries { answered: seconds as u32 + 1, answered_for: time, age: time, is_outage }
        };
        (0..).find(|&seconds| !failure.is_worth_another(&tries(seconds))).unwrap()
    }

    #[test]
    fn a_profile_outlasts_an_outage_but_holds_up_no_others_that_could_pass() {
        for status in [None, Some(502), Some(503), Some(504)] {
            assert_eq!(given_up_after(status, false), 1800);
        }
        for status in [408, 429, 499, 500].map(Some) {
            assert_eq!(
                [false, true].map(|is_outage| given_up_after(status, is_outage)),
                [20, 1800]
            );
        }
        for status in [301, 400, 401, 404, 413].map(Some) {
            assert_eq!(given_up_after(status, true), 0);
        }
    }
}
