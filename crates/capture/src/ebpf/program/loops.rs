//! Loops, on kernels without `bpf_loop` too.
//!
//! A loop's body is a global function, which the verifier checks once, apart from its callers. What
//! it must walk turn by turn is only the counting, so that is split in two: an outer function counts
//! batches, and an inner one the turns of a batch. All three take an index, a CPU and the index to
//! end at, and return nonzero to end the loop.

use super::{Listing, SCRATCH, TEMPORARY};
use crate::ebpf::assembler::Reg::*;
use crate::ebpf::assembler::{Assembler, Is, Label};

/// The turns in a batch, and the most batches.
const BATCH: u64 = 256;

/// The functions of one loop.
#[derive(Clone, Copy)]
pub struct Loop {
    outer: Label,
    inner: Label,
    body: Label,
}

impl Loop {
    pub fn new(asm: &mut Assembler) -> Self {
        Self { outer: asm.label(), inner: asm.label(), body: asm.label() }
    }
}

impl Listing<'_> {
    /// Runs the loop's body with each index below R1, and below 65,536.
    pub(super) fn repeat(&mut self, repeated: Loop) {
        self.asm.mov(R3, R1);
        self.asm.mov(R1, 0);
        self.asm.load(R2, SCRATCH, scratch!(header.cpu));
        self.asm.call_function(repeated.outer);
    }

    /// Begins a loop's body, with the index in R1 and `SCRATCH` set. It exits with 1 to end the loop.
    pub(super) fn loop_body(&mut self, repeated: Loop) {
        self.count(repeated.outer, BATCH, repeated.inner);
        self.count(repeated.inner, 1, repeated.body);

        let (index, found) = (R7, self.asm.label());
        self.asm.function(repeated.body);
        self.asm.mov(index, R1);
        self.asm.store(R10, TEMPORARY, R2);
        self.look_up(self.maps.scratch);
        self.asm.jump_if(R0, Is::Not, 0, found);
        self.asm.exit_with(1);
        self.asm.here(found);
        self.asm.mov(SCRATCH, R0);
        self.asm.mov(R1, index);
    }

    /// A function that calls `callee` up to `BATCH` times, with an index that grows by `step`.
    fn count(&mut self, function: Label, step: u64, callee: Label) {
        let (index, cpu, end, calls) = (R6, R7, R8, R9);
        let [again, stop] = std::array::from_fn(|_| self.asm.label());
        self.asm.function(function);
        self.asm.mov(index, R1);
        self.asm.mov(cpu, R2);
        self.asm.mov(end, R3);
        self.asm.mov(calls, 0);

        self.asm.here(again);
        self.asm.jump_if(index, Is::AtLeast, end, stop);
        self.asm.mov(R1, index);
        self.asm.mov(R2, cpu);
        self.asm.mov(R3, end);
        self.asm.call_function(callee);
        self.asm.jump_if(R0, Is::Not, 0, stop);
        self.asm.add(index, step);
        self.asm.add(calls, 1);
        self.asm.jump_if(calls, Is::Below, BATCH, again);
        self.asm.exit_with(0);

        self.asm.here(stop);
        self.asm.exit_with(1);
    }
}
