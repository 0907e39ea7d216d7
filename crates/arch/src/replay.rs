//! Working out what an instruction stores, from the registers that a watchpoint reports.

use crate::cpu::interpreter::{Instruction, Processor, store_ending};
use crate::overlay::Overlay;
use crate::{Address, Memory, Register, Registers};

/// An instruction that writes to memory, and whose operands those registers still hold.
#[derive(Debug, Clone, Copy)]
pub struct Store(Instruction);

struct Zeros;

impl Memory for Zeros {
    fn read_some(&self, _: Address, into: &mut [u8]) -> usize {
        into.fill(0);
        into.len()
    }
}

impl Store {
    /// The store with which `code` ends. `code` lies at `start`, and begins with an instruction.
    pub fn ending(code: &[u8], start: u64) -> Option<Self> {
        store_ending(code, start).map(Self)
    }

    /// The word at `at` after the store, if it was `before`.
    pub fn replay(&self, registers: &Registers, at: Address, before: u64) -> Option<u64> {
        let mut processor = Processor::new(Overlay::new(&Zeros, at..at), Address::NULL);
        processor.set_by_dwarf_number(|number| registers.get(Register(number)).unwrap_or(0));
        processor.overlay.store(at, u64::MAX, before).ok()?;
        processor.execute(&self.0).ok()?;
        processor.overlay.load(at, u64::MAX).ok()
    }
}
