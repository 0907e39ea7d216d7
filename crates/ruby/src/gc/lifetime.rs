//! For how long an object that was in use keeps its address.
//!
//! It stays until the next collection has finished marking, or if it is old until the next major
//! one has begun. After that, its address may belong to another object.

/// A span of time in which an object that is in use is neither freed nor moved.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch {
    /// How many collections have finished marking.
    pub collections: u64,
    /// The last of them has finished moving objects, or moves none.
    pub is_done_compacting: bool,
}

/// An instant, by the collector's counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub epoch: Epoch,
    /// How many major collections have begun, if that can be read.
    pub majors: Option<u64>,
    /// A collection is at work. If it is a major one, it may yet free an old one.
    pub is_busy: bool,
}

impl Moment {
    /// An instant that is unlike any other, for when the collector can't be read.
    pub fn unknown(serial: u64) -> Self {
        let epoch = Epoch { collections: u64::MAX - serial, is_done_compacting: false };
        Self { epoch, majors: None, is_busy: true }
    }

    /// Whether the old objects that are known to be there now are sure to be there then.
    pub fn keeps_old_until(self, then: Self) -> bool {
        self.majors.is_some() && then.majors == self.majors && then.epoch >= self.epoch
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Lifetime {
    in_use: Moment,
    is_old: bool,
}

impl Lifetime {
    /// Of an object that was in use at this moment.
    pub fn new(in_use: Moment, is_old: bool) -> Self {
        Self { in_use, is_old: is_old && !in_use.is_busy && in_use.majors.is_some() }
    }

    /// Notes that the object was seen again, and was old by then.
    pub fn promote(&mut self, then: Moment) {
        if !self.is_old && self.spans(then) {
            *self = Self::new(then, true);
        }
    }

    /// Whether the same object is sure to be at its address then.
    pub fn spans(self, then: Moment) -> bool {
        let Moment { epoch, majors, .. } = self.in_use;
        (then.epoch, then.majors) == (epoch, majors)
            || self.is_old && self.in_use.keeps_old_until(then)
    }

    pub fn is_old(self) -> bool {
        self.is_old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(collections: u64, majors: u64) -> Moment {
        let epoch = Epoch { collections, is_done_compacting: true };
        Moment { epoch, majors: Some(majors), is_busy: false }
    }

    #[test]
    fn a_young_object_lasts_until_any_collection_and_an_old_one_until_a_major_one() {
        let [young, old] = [false, true].map(|is_old| Lifetime::new(after(10, 2), is_old));
        assert!(young.spans(after(10, 2)) && !young.spans(after(11, 2)));
        assert!(old.spans(after(20, 2)) && !old.spans(after(20, 3)));
        assert!(!old.spans(after(9, 2)), "it may not have been made yet");
    }

    #[test]
    fn an_object_from_a_pause_counts_as_old_once_it_is_seen_after_it() {
        let mut lifetime = Lifetime::new(Moment { is_busy: true, ..after(10, 2) }, true);
        lifetime.promote(after(11, 2));
        assert!(!lifetime.spans(after(12, 2)), "that may have been another object");
        lifetime.promote(after(10, 2));
        assert!(lifetime.spans(after(12, 2)));
    }

    #[test]
    fn age_promises_nothing_while_a_collection_marks_or_if_majors_are_not_counted() {
        let marking = Moment { is_busy: true, ..after(10, 3) };
        assert!(!Lifetime::new(marking, true).spans(after(11, 3)));
        let uncounted = |collections| Moment { majors: None, ..after(collections, 0) };
        assert!(!Lifetime::new(uncounted(10), true).spans(uncounted(11)));
        assert!(!Lifetime::new(Moment::unknown(2), true).spans(Moment::unknown(1)));
    }
}
