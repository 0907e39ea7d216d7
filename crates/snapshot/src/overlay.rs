use std::cell::Cell;

use crate::{Address, Frozen, Memory};

/// A snapshot's memory, laid over live memory for what it lacks.
pub struct Overlay<'a> {
    frozen: &'a Frozen,
    live: Option<&'a dyn Memory>,
    has_missed: Cell<bool>,
}

impl<'a> Overlay<'a> {
    /// Without `live`, what was not copied can't be read.
    pub fn new(frozen: &'a Frozen, live: Option<&'a dyn Memory>) -> Self {
        Self { frozen, live, has_missed: Cell::new(false) }
    }

    /// Whether anything has been asked for that was not copied.
    pub fn has_missed(&self) -> bool {
        self.has_missed.get()
    }
}

impl Memory for Overlay<'_> {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        if let Some(copied) = self.frozen.slice(at, into.len() as u64) {
            into.copy_from_slice(copied);
            return into.len();
        }
        self.has_missed.set(true);
        self.live.map_or(0, |live| live.read_some(at, into))
    }
}
