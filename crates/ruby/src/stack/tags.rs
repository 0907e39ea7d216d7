//! The chain of tags. Each is a `setjmp` buffer on the native stack, in the frame that pushed it.

use std::cell::Cell;

use stackbraid_snapshot::{Address, Frozen};
use stackbraid_unwind::{Anchor, Code, Object};

use crate::arch::{TAG_LAYOUTS, TagLayout};
use crate::layout::ec;

/// The largest frame that holds a tag, which is one with a whole VM stack in it.
const LARGEST_FRAME: u64 = 1 << 30;

#[derive(Debug, Clone, Copy)]
pub struct VmTag {
    pub address: Address,
    pub anchor: Anchor,
}

/// Reads tags. Which `setjmp` a Ruby uses depends on how it was built, so the first tag decides.
#[derive(Clone, Default)]
pub struct TagReader {
    layout: Option<&'static TagLayout>,
    /// glibc's secret for mangling pointers, which all threads and forks share.
    pub pointer_guard: u64,
}

impl TagReader {
    /// Puts a context's tags in `tags`, leaf first, and says whether the root's is among them.
    pub fn read(
        &mut self,
        code: &Code,
        library: &Object,
        memory: &Frozen,
        context: Address,
        tags: &mut Vec<VmTag>,
    ) -> bool {
        tags.clear();
        // Most tags are `vm_exec`'s, and resume at one address.
        let checked = Cell::new(None);
        let is_own = |pc| {
            let is_own =
                checked.get() == Some(pc) || code.object_at(pc).is_some_and(|at| at.is(library));
            checked.set(is_own.then_some(pc));
            is_own
        };
        let read = |layout: &TagLayout, address: Address| {
            let anchor = layout.anchor(memory, address, self.pointer_guard)?;
            let is_sound = address.above(anchor.sp) < LARGEST_FRAME && is_own(anchor.pc);
            is_sound
                .then_some((VmTag { address, anchor }, memory.pointer(address + layout.previous)?))
        };
        let Some(mut address) = memory.pointer(context + ec::TAG) else { return false };
        if self.layout.is_none() {
            self.layout = TAG_LAYOUTS.iter().find(|layout| read(layout, address).is_some());
        }
        while !address.is_null() {
            let Some((tag, previous)) = self.layout.and_then(|layout| read(layout, address)) else {
                return false;
            };
            // One frame may hold several tags, in any order.
            if tags
                .iter()
                .rev()
                .take_while(|seen| seen.anchor.sp >= tag.anchor.sp)
                .any(|seen| seen.anchor.sp > tag.anchor.sp || seen.address == tag.address)
            {
                return false;
            }
            tags.push(tag);
            address = previous;
        }
        true
    }
}
