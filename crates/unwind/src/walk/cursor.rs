//! Where a walk is, and what one step of it can find.

use stackbraid_arch::{Address, Register, Registers};

/// A frame's registers.
#[derive(Debug, Clone, Copy)]
pub struct Cursor {
    /// As far as they are known.
    pub registers: Registers,
    /// The program counter is a return address, and not an instruction about to run.
    pub is_calling: bool,
}

impl Cursor {
    /// A caller, of which no other register is known.
    pub fn caller(pc: Address, sp: Address, fp: Option<u64>) -> Self {
        let mut registers = Registers::at(pc, sp);
        registers.set(Register::FP, fp);
        Self { registers, is_calling: true }
    }

    /// The caller of a frame that has changed no register which a call preserves.
    pub fn returning_to(&self, pc: Address, sp: Address) -> Self {
        let mut registers = self.registers.preserved();
        registers.set(Register::PC, Some(pc.0));
        registers.set(Register::SP, Some(sp.0));
        Self { registers, is_calling: true }
    }

    /// An address inside the frame's current instruction. A return address may lie past the end
    /// of its function.
    pub fn address(&self) -> Address {
        self.registers.pc() - u64::from(self.is_calling)
    }
}

pub enum Step {
    Caller(Cursor),
    Root,
    Stuck(Stuck),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stuck {
    NoRule,
    UnknownRegister,
    NotCopied,
    DidNotAdvance,
}

impl Stuck {
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoRule => "no unwind information",
            Self::UnknownRegister | Self::DidNotAdvance => "native frames not unwound",
            Self::NotCopied => "native stack cut",
        }
    }
}
