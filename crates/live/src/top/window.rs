//! The last few seconds. Their segments are kept, so that a new view applies to all of them.

use std::collections::{BTreeSet, VecDeque};

use stackbraid_profile::Start;
use stackbraid_profile::view::{FrameFilter, View};

use super::tally::Tally;
use crate::segment::Segment;

const LENGTH_NS: u64 = 10_000_000_000;

pub struct Window {
    filter: FrameFilter,
    segments: VecDeque<(Segment, Option<Tally>)>,
}

impl Window {
    pub fn new(filter: FrameFilter) -> Self {
        Self { filter, segments: VecDeque::new() }
    }

    pub fn filter(&self) -> FrameFilter {
        self.filter
    }

    pub fn add_untallied(&mut self, segment: Segment) {
        let from_ns = segment.span.end.saturating_sub(LENGTH_NS);
        let is_old = |(old, _): &mut (Segment, _)| old.span.start.midpoint(old.span.end) < from_ns;
        while self.segments.pop_front_if(is_old).is_some() {}
        self.segments.push_back((segment, None));
    }

    pub fn add(&mut self, segment: Segment) {
        self.add_untallied(segment);
        self.tally();
    }

    /// Moves another's segments here, and says whether there were any.
    pub fn take_from(&mut self, other: &mut Self) -> bool {
        let has_any = !other.segments.is_empty();
        other.segments.drain(..).for_each(|(segment, _)| self.add(segment));
        has_any
    }

    fn tally(&mut self) {
        for (segment, tally) in &mut self.segments {
            tally.get_or_insert_with(|| Tally::of(segment, self.filter));
        }
    }

    pub fn next_view(&mut self) {
        let mut later = View::EACH.into_iter().skip_while(|&view| view != self.filter.view);
        self.filter.view = later.nth(1).unwrap_or(View::EACH[0]);
        self.segments.iter_mut().for_each(|(_, tally)| *tally = None);
        self.tally();
    }

    /// How it is sampled, and for how long that has gone on. `None` before the first segment.
    pub fn progress(&self) -> Option<(&Start, u64)> {
        self.segments.back().map(|(segment, _)| (&segment.start, segment.span.end))
    }

    pub fn sum(&self) -> Tally {
        let mut sum = Tally::default();
        self.segments.iter().flat_map(|(_, tally)| tally).for_each(|tally| sum.add(tally));
        sum
    }

    /// Each segment repeats them all.
    pub fn warnings(&self) -> BTreeSet<String> {
        self.sum().warnings
    }
}
