//! New code, or a frame's objects, take hundreds of small reads that lie close together.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use stackbraid_snapshot::{Address, Memory, PAGE_SIZE};

const MAX_PAGES: usize = 1024;

/// Memory of which each page is read once. It is for one sample, as it never reads a page again.
pub struct Pages<'a> {
    memory: &'a dyn Memory,
    /// Empty for one that can't be read.
    pages: RefCell<FxHashMap<Address, Vec<u8>>>,
}

impl<'a> Pages<'a> {
    /// One that has read no page yet.
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, pages: RefCell::default() }
    }
}

impl Memory for Pages<'_> {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        let mut pages = self.pages.borrow_mut();
        let (start, end) =
            (at.above(at.page()) as usize, at.above(at.page()) as usize + into.len());
        if end > PAGE_SIZE as usize || pages.len() >= MAX_PAGES {
            return self.memory.read_some(at, into);
        }
        let page = pages
            .entry(at.page())
            .or_insert_with(|| self.memory.bytes(at.page(), PAGE_SIZE).unwrap_or_default());
        match page.get(start..end) {
            Some(bytes) => into.copy_from_slice(bytes),
            None => return self.memory.read_some(at, into),
        }
        into.len()
    }
}
