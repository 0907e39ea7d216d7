//! Naming control frames. A name that can't be proven to be the one that ran is withheld; `lookup`
//! has that rule.

mod call_site;
mod class;
mod error;
mod iseq;
mod known;
mod lines;
mod lookup;
mod method_entry;
mod named;
mod tail_calls;

use std::sync::atomic::{AtomicU64, Ordering};

use stackbraid_snapshot::{Frozen, Snapshot};

pub use self::error::NamingError;
pub use self::iseq::{FIRST_LOCALS, FrameKey, Iseq};
use self::known::Known;
pub use self::known::ObjectCache;
pub use self::lookup::Lookup;
pub use self::named::Named;
use crate::gc::Moment;
use crate::layout::Feature;
use crate::object::Heap;
use crate::stack::control::ControlFrame;

/// All objects are asked for again at most once in so many samples, since some are under way.
const SAMPLES_IN_AN_EDITION: u64 = 64;

fn new_edition() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The names that have been read from one process.
pub struct Names {
    sampled: Known,
    /// What is read at other moments than those of samples, and must not displace the rest.
    live: Known,
    samples: u64,
    edition: u64,
    next_edition_at: u64,
}

impl Default for Names {
    fn default() -> Self {
        let (sampled, live) = Default::default();
        Self { sampled, live, samples: 0, edition: new_edition(), next_edition_at: 0 }
    }
}

/// The names of a fork.
impl Clone for Names {
    fn clone(&self) -> Self {
        Self { sampled: self.sampled.clone(), samples: self.samples, ..Self::default() }
    }
}

impl Names {
    /// See [`Links::edition`](stackbraid_snapshot::links::Links::edition). It also changes whenever
    /// the caches expire, so an object is sent again before we can have forgotten it.
    pub fn edition(&self) -> u64 {
        self.edition + (stackbraid_cache::expiries() << 32)
    }

    /// For objects that are in use now.
    pub fn lookup_now<'a>(&'a self, heap: Heap<'a>, empty: &'a Frozen) -> Option<Lookup<'a>> {
        Some(Lookup::new(&self.live, heap, empty, heap.now()?))
    }

    /// For the objects of the sample that was begun last.
    pub fn lookup<'a>(&'a self, heap: Heap<'a>, frozen: &'a Frozen) -> Lookup<'a> {
        let state = heap.collector.and_then(|collector| collector.frozen(frozen));
        let sampled = state.map_or(Moment::unknown(self.samples), |state| state.moment());
        Lookup::new(&self.sampled, heap, frozen, sampled)
    }

    /// Begins a sample, by taking in the objects that came with it. Says whether any code was new.
    pub fn learn(&mut self, heap: Heap<'_>, snapshot: &Snapshot) -> bool {
        self.samples += 1;
        let mut lookup = self.lookup(heap, &snapshot.memory);
        snapshot.objects.iter().for_each(|&object| lookup.learn(object));
        lookup.met_new_code
    }

    /// Names `frames` into `named`. Says whether any code was new, and how many names from the root on
    /// are those of old objects.
    pub fn name(
        &mut self,
        heap: Heap<'_>,
        frozen: &Frozen,
        frames: &[ControlFrame],
        named: &mut Vec<Named>,
    ) -> (bool, usize) {
        let (mut lookup, mut old_count) = (self.lookup(heap, frozen), 0);
        for (frame, depth) in frames.iter().zip(1..) {
            named.push(Named::of(&mut lookup, frame, depth == frames.len()));
            old_count += usize::from(!lookup.has_met_young);
        }
        if heap.objects.layout.has(Feature::TailCalls) {
            tail_calls::add(&lookup, &self.live, frames, named);
        }
        let Lookup { met_new_code, has_missed, .. } = lookup;
        // The sample that brought it was lost, or our cache has dropped it.
        if has_missed && self.samples >= self.next_edition_at {
            self.edition = new_edition();
            self.next_edition_at = self.samples + SAMPLES_IN_AN_EDITION;
        }
        (met_new_code, old_count)
    }
}
