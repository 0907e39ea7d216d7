//! Noticing that something was unloaded, and that its address may now mean something else.

use std::cell::Cell;

use stackbraid_snapshot::{Address, Memory};

/// Bytes that stay in place for as long as a thing lives. What is never unloaded needs none.
#[derive(Default)]
pub struct Witness {
    parts: Vec<(Address, Vec<u8>)>,
    /// The last sample in which they were there.
    seen: Cell<u64>,
}

impl Witness {
    pub fn add(&mut self, memory: &dyn Memory, at: Address, length: u64) -> Option<()> {
        self.parts.push((at, memory.bytes(at, length)?));
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// It is checked once in each `sample`.
    pub fn holds(&self, memory: &dyn Memory, sample: u64) -> bool {
        let is_there = |(at, bytes): &(Address, Vec<u8>)| memory.up_to(*at, bytes.len()) == *bytes;
        let holds = self.seen.get() == sample || self.parts.iter().all(is_there);
        if holds {
            self.seen.set(sample);
        }
        holds
    }
}
