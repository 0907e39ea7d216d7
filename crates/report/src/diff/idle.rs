//! Wall time that is not the program's work: idle threads, and waiting for a CPU.

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::{Row, Weight};
use stackbraid_profile::{State, Thread};

use super::input::Input;

/// Threads of one name are idle if they have less than one in this many of all samples.
const IDLE_BELOW_ONE_IN: u64 = 100;

/// For each thread of each profile, whether it is idle.
pub struct Idle([Vec<bool>; 2]);

/// A pool's threads differ in their numbers, and are judged together in both profiles.
fn family(thread: &Thread) -> String {
    thread.name.replace(|c: char| c.is_ascii_digit(), "")
}

impl Idle {
    pub fn new(inputs: [Input<'_>; 2]) -> Self {
        let (mut by_family, mut all) = (FxHashMap::<String, u64>::default(), 0u64);
        for Input { profile, .. } in inputs {
            for row in &profile.rows {
                let sum = by_family.entry(family(&profile.threads[row.thread])).or_default();
                *sum = sum.saturating_add(row.weights.samples);
                all = all.saturating_add(row.weights.samples);
            }
        }
        let applies = inputs.iter().all(|input| input.weight == Weight::Wall);
        let is_idle = |thread| {
            applies
                && by_family
                    .get(&family(thread))
                    .is_some_and(|&samples| samples < all / IDLE_BELOW_ONE_IN)
        };
        Self(inputs.map(|input| input.profile.threads.iter().map(is_idle).collect()))
    }

    pub fn has(&self, side: usize, row: &Row) -> bool {
        self.0[side][row.thread] || row.activity.state == State::Runnable
    }

    /// How many threads are left out of a profile, at most.
    pub fn threads(&self) -> usize {
        self.0
            .iter()
            .map(|threads| threads.iter().filter(|&&is_idle| is_idle).count())
            .fold(0, usize::max)
    }
}
