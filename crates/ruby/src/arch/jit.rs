//! What unwinding JIT code needs on any CPU.

use std::cell::Cell;

use stackbraid_unwind::{Anchor, Callee, Cursor, Object, Walker};

/// JIT code is entered this close to a `vm_exec`, also in an unoptimised build.
const FRAMES_TO_EXEC: usize = 5;

/// Unwinds YJIT's and ZJIT's frames.
pub struct Jit<'a> {
    pub library: &'a Object,
    pub may_be_zjit: bool,
    /// Set once JIT code has been seen to call JIT code, which only ZJIT's does.
    pub is_zjit: &'a Cell<bool>,
}

impl Jit<'_> {
    pub(super) fn is_entry_from_vm(
        &self,
        walker: &Walker<'_>,
        caller: &Cursor,
        anchor: &Anchor,
    ) -> bool {
        walker.code.object_at(caller.address()).is_some_and(|object| object.is(self.library))
            && walker.code.callee(caller.registers.pc()) == Some(Callee::Indirect)
            && walker.reaches(*caller, anchor, FRAMES_TO_EXEC)
    }
}
