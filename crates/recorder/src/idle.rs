//! Sleeping while the targets do. The sampler wakes us when one of their threads runs.
//!
//! ```text
//! Busy ─ a poll finds all asleep ─▶ Watched ─ so does the next ─▶ Idle ─ a thread runs ─▶ Busy
//! ```
//!
//! The second poll finds what ran just before the sampler began to watch.

use stackbraid_capture::Sampler;

use crate::pace::Pace;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Idleness {
    #[default]
    Busy,
    Watched,
    Idle,
}

impl Idleness {
    /// Is due in each round. If polls have been left out, returns the time of the last of those.
    pub fn tick(&mut self, now_ns: u64, sampler: &mut dyn Sampler, pace: &mut Pace) -> Option<u64> {
        let before = *self;
        let activity_ns = if before == Self::Busy { None } else { sampler.take_activity_ns() };
        if activity_ns.is_some() {
            *self = Self::Busy;
        }
        (before == Self::Idle).then(|| activity_ns.map_or(now_ns, |at_ns| pace.resume(at_ns)))
    }

    /// Takes what a poll found.
    pub fn polled(
        &mut self,
        all_idle: bool,
        now_ns: u64,
        sampler: &mut dyn Sampler,
        pace: &mut Pace,
    ) {
        *self = match *self {
            Self::Busy if all_idle && sampler.watch_for_activity() => Self::Watched,
            Self::Busy => Self::Busy,
            _ if all_idle => Self::Idle,
            _ => Self::Watched,
        };
        if *self == Self::Idle {
            pace.idle(now_ns);
        }
    }
}
