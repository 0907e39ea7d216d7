//! The `setjmp` buffer in a tag.

use stackbraid_arch::glibc::{MANGLES_FRAME_POINTER, demangle_pointer};
use stackbraid_snapshot::{Address, Frozen};
use stackbraid_unwind::Anchor;

/// Where a tag keeps its registers and the tag before it.
#[derive(Debug)]
pub struct TagLayout {
    pub(super) fp: u64,
    pub(super) pc: u64,
    pub(super) sp: u64,
    pub(super) is_mangled: bool,
    pub previous: u64,
}

impl TagLayout {
    pub fn anchor(&self, memory: &Frozen, tag: Address, guard: u64) -> Option<Anchor> {
        let saved = |offset| {
            let word = memory.word(tag + offset)?;
            Some(if self.is_mangled { demangle_pointer(word, guard) } else { Address(word) })
        };
        let fp =
            if MANGLES_FRAME_POINTER { saved(self.fp)? } else { memory.pointer(tag + self.fp)? };
        Some(Anchor { pc: saved(self.pc)?, sp: saved(self.sp)?, fp })
    }
}
