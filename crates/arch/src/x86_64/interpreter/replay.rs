//! Working out what an instruction stored, from the registers just after it.

use crate::{Address, Memory, Register, Registers};
use iced_x86::{Instruction, Mnemonic, OpKind};

use super::Interpreter;

/// An instruction that writes to memory and changes no general register.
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
        let last = crate::cpu::decode::decoder(code, start).into_iter().last()?;
        let changes_register =
            matches!(last.mnemonic(), Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Cmpxchg);
        (last.op0_kind() == OpKind::Memory && !last.op1_register().is_xmm() && !changes_register)
            .then_some(Self(last))
    }

    /// The word at `at` after the store, if it was `before`.
    pub fn replay(&self, registers: &Registers, at: Address, before: u64) -> Option<u64> {
        let mut interpreter = Interpreter::new(&Zeros, Address::NULL);
        for (number, value) in interpreter.general[..16].iter_mut().enumerate() {
            *value = registers.get(Register::encoded_as(number)).unwrap_or(0);
        }
        let mut word = before.to_le_bytes();
        interpreter
            .poke(at, &word)
            .and_then(|()| interpreter.execute(&self.0))
            .and_then(|()| interpreter.peek(at, &mut word))
            .ok()?;
        Some(u64::from_le_bytes(word))
    }
}
