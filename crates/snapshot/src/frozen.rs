use std::cell::Cell;

use stackbraid_arch::{Address, Fields};

/// Memory that was copied at one instant. What was not copied can't be read.
#[derive(Debug, Default, Clone)]
pub struct Frozen {
    bytes: Vec<u8>,
    /// Sorted by start. None lies inside another, so the ends are sorted too.
    regions: Vec<Region>,
    /// A stack walk reads one region many times over, or two in turn: frames and their values.
    last_hit: Cell<Region>,
    hit_before: Cell<Region>,
}

#[derive(Debug, Default, Clone, Copy)]
struct Region {
    start: Address,
    length: u64,
    position: usize,
}

impl Region {
    fn holds(&self, at: Address, length: u64) -> bool {
        at.above(self.start).checked_add(length).is_some_and(|end| end <= self.length)
    }
}

impl Frozen {
    /// Forgets the contents and keeps the allocations.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.regions.clear();
        self.last_hit.take();
        self.hit_before.take();
    }

    /// Adds a copy of the memory at `start`. It joins the copy before it, if it continues that.
    pub fn insert(&mut self, start: Address, bytes: &[u8]) {
        let length = bytes.len() as u64;
        if length == 0 || start.0.checked_add(length).is_none() {
            return;
        }
        let mut new = Region { start, length, position: self.bytes.len() };
        let mut index = self.regions.partition_point(|region| region.start <= start);
        if let Some(&before) = self.regions[..index].last() {
            if before.holds(start, length) {
                return;
            }
            if before.start + before.length == start
                && before.position + before.length as usize == new.position
            {
                new = Region { length: before.length + length, ..before };
            }
            if before.start == new.start {
                index -= 1;
            }
        }
        self.bytes.extend_from_slice(bytes);
        let inside = |region: &&Region| new.holds(region.start, region.length);
        let covered = self.regions[index..].iter().take_while(inside).count();
        self.regions.splice(index..index + covered, [new]);
    }

    /// The `length` bytes at `at`, if one copy holds them all.
    #[inline]
    pub fn slice(&self, at: Address, length: u64) -> Option<&[u8]> {
        let mut region = self.last_hit.get();
        if !region.holds(at, length) {
            region = self.hit_before.get();
        }
        if !region.holds(at, length) {
            let after = self.regions.partition_point(|region| region.start <= at);
            region = *self.regions[..after].last().filter(|region| region.holds(at, length))?;
            self.hit_before.set(self.last_hit.replace(region));
        }
        let position = region.position + at.above(region.start) as usize;
        self.bytes.get(position..position + length as usize)
    }

    /// All from `at` to the end of the copy that holds it.
    pub fn rest(&self, at: Address) -> Option<&[u8]> {
        let region =
            self.regions[..self.regions.partition_point(|region| region.start <= at)].last()?;
        self.slice(at, region.length.checked_sub(at.above(region.start))?)
    }

    /// A 64-bit word.
    #[inline]
    pub fn word(&self, at: Address) -> Option<u64> {
        self.slice(at, 8)?.word_at(0)
    }

    /// A pointer, which may be null.
    #[inline]
    pub fn pointer(&self, at: Address) -> Option<Address> {
        self.word(at).map(Address)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn contents(start: u64, length: u64) -> Vec<u8> {
        (start..start + length).map(|at| (at * 7) as u8).collect()
    }

    #[test]
    fn pages_copied_in_order_read_as_one() {
        let mut frozen = Frozen::default();
        frozen.insert(Address(16), &contents(16, 8));
        frozen.insert(Address(24), &contents(24, 8));
        assert_eq!(frozen.slice(Address(20), 8), Some(&contents(20, 8)[..]));
        assert_eq!(frozen.slice(Address(25), 8), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn exactly_what_was_copied_can_be_read(
            copies in prop::collection::vec((0..200u64, 1..40u64), 0..12),
        ) {
            let mut frozen = Frozen::default();
            for &(start, length) in &copies {
                frozen.insert(Address(start), &contents(start, length));
            }
            for &(start, length) in &copies {
                prop_assert_eq!(frozen.slice(Address(start), length), Some(&contents(start, length)[..]));
            }
            for at in 0..250 {
                let copied = copies.iter().any(|&(start, length)| (start..start + length).contains(&at));
                prop_assert_eq!(frozen.slice(Address(at), 1).is_some(), copied);
            }
        }
    }
}
