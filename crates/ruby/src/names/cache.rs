//! Remembering what was read at an address, for as long as the same object is there.
//!
//! Names are read after the sample was taken. An object that was in use then stays put until the
//! next collection, or if it is old until the next major one; after that its address may belong to
//! another.

use std::rc::Rc;

use stackbraid_cache::Cache;
use stackbraid_snapshot::Address;

use crate::gc::Epoch;
use crate::layout::Layout;
use crate::object::Slot;

pub struct Entry<T> {
    pub value: Rc<T>,
    slot: Slot,
    /// The object is known to have been there from the one to the other.
    from: Epoch,
    until: Epoch,
}

impl<T> Clone for Entry<T> {
    fn clone(&self) -> Self {
        Self { value: Rc::clone(&self.value), ..*self }
    }
}

pub struct ObjectCache<T>(Cache<Address, Entry<T>>);

impl<T: 'static> Clone for ObjectCache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Whether the object in `slot`, which was read `now`, is too old to have come there after `then`.
pub fn predates(layout: &Layout, slot: &Slot, then: Epoch, now: Epoch) -> bool {
    let age = if slot.flags() & layout.promoted_flags == 0 { 0 } else { layout.promotion_age };
    then == now || now.collections.saturating_sub(then.collections).max(1) <= age
}

/// Watches the count of major GCs. No old object is freed or moved between two of them.
#[derive(Default, Clone, Copy)]
pub struct MajorGcWatch {
    major_collections: u64,
    since: Option<Epoch>,
}

impl MajorGcWatch {
    /// The epoch since which none has run. `majors` is their count now, and `count` that of all GCs.
    pub fn since(&mut self, majors: u64, count: impl FnOnce() -> Option<u64>) -> Option<Epoch> {
        if std::mem::replace(&mut self.major_collections, majors) != majors || self.since.is_none()
        {
            // The last major collection may be sweeping until the next collection begins.
            let next = |count: u64| Epoch {
                collections: count.saturating_add(1),
                is_done_compacting: false,
            };
            self.since = count().map(next);
        }
        self.since
    }
}

impl<T: 'static> ObjectCache<T> {
    pub fn new(name: &'static str, weigh: fn(&Entry<T>) -> usize) -> Self {
        Self(Cache::new(name, weigh))
    }

    /// What was at this address in that epoch, if it is known.
    pub fn get(&self, address: Address, epoch: Epoch) -> Option<Rc<T>> {
        self.0.with(&address, |entry| {
            (entry.from..=entry.until).contains(&epoch).then(|| Rc::clone(&entry.value))
        })?
    }

    /// The same for an object that was old when it was last seen, if no major GC has run since.
    pub fn get_old(
        &self,
        address: Address,
        epoch: Epoch,
        layout: &Layout,
        major_gc: impl FnOnce() -> Option<Epoch>,
    ) -> Option<Rc<T>> {
        self.0.with(&address, |entry| {
            let is_old = entry.slot.flags() & layout.promoted_flags == layout.promoted_flags;
            (is_old && entry.until < epoch && major_gc()? <= entry.until).then(|| {
                entry.until = epoch;
                Rc::clone(&entry.value)
            })
        })?
    }

    /// What was last read at this address, whenever that was.
    pub fn last(&self, address: Address) -> Option<Rc<T>> {
        self.0.get(&address).map(|entry| entry.value)
    }

    /// The last value, if the slot alone proves that the object is still the same.
    pub fn unchanged(
        &self,
        address: Address,
        slot: &Slot,
        layout: &Layout,
        now: Epoch,
    ) -> Option<Rc<T>> {
        let entry = self.0.get(&address)?;
        let is_same = slot.has_contents_of(&entry.slot) && predates(layout, slot, entry.until, now);
        is_same.then_some(entry.value)
    }

    /// Notes that `value` was there from `from` until `now`. If it is the last value again, it has
    /// been there all along.
    pub fn put(&self, address: Address, slot: Slot, value: &Rc<T>, from: Epoch, now: Epoch) {
        let earlier = self.0.get(&address).filter(|entry| Rc::ptr_eq(&entry.value, value));
        let from = earlier.map_or(from, |entry| entry.from.min(from));
        self.0.insert(address, Entry { value: Rc::clone(value), slot, from, until: now });
    }

    pub fn remove(&self, address: Address) {
        self.0.remove(&address);
    }
}

#[cfg(test)]
mod tests {
    use stackbraid_snapshot::Memory;

    use super::*;
    use crate::layout::Version;
    use crate::object::Objects;

    /// Memory in which every object has these flags.
    struct Flagged(u8);

    impl Memory for Flagged {
        fn read_some(&self, _: Address, into: &mut [u8]) -> usize {
            into[0] = self.0;
            into.len()
        }
    }

    #[test]
    fn only_an_old_object_is_trusted_and_only_until_a_major_collection() {
        let (layout, at) = (Layout::of(Version::OLDEST).unwrap(), Address(0x1000));
        let epoch = |collections| Epoch { collections, is_done_compacting: true };
        // The counts are first read after 10 collections, of which 2 were major.
        let is_trusted = |flags, seen, majors| {
            let (cache, mut major_gc) = (ObjectCache::new("test", |_| 0), MajorGcWatch::default());
            major_gc.since(2, || Some(10));
            let slot = Objects { memory: &Flagged(flags), layout }.slot(at).unwrap();
            cache.put(at, slot, &Rc::new(()), epoch(seen), epoch(seen));
            cache.get_old(at, epoch(20), layout, || major_gc.since(majors, || Some(20))).is_some()
        };
        // In Ruby 3.1 these two bits hold an object's age, and 3 is old.
        assert!(is_trusted(0x60, 11, 2));
        assert!(!is_trusted(0x40, 11, 2), "a minor collection may have freed it");
        assert!(!is_trusted(0x60, 11, 3), "a major one may have");
        assert!(!is_trusted(0x60, 10, 2), "it may have been garbage that was not yet swept");
    }
}
