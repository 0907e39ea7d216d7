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
    Failed(UnwindError),
}

/// Why a frame's caller was not found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum UnwindError {
    #[error("no FDE covers the frame")]
    NoFde,
    #[error("its CFI needs a register that is not known")]
    UnknownRegister,
    #[error("its return address lies outside the copied stack")]
    NotCopied,
    #[error("its CFI does not move the stack pointer rootward")]
    DidNotAdvance,
    #[error("the stack has too many frames")]
    TooDeep,
    #[error("it is in generated code that the runtime knows but can't unwind")]
    GeneratedFrame,
    #[error("it is in no file, and no runtime knows it")]
    UnknownCode,
}

impl UnwindError {
    /// The name of the gap that a user sees.
    pub fn label(self) -> &'static str {
        match self {
            Self::NoFde => "no unwind information",
            Self::UnknownRegister | Self::DidNotAdvance | Self::GeneratedFrame => {
                "native frames not unwound"
            }
            Self::NotCopied | Self::TooDeep => "native stack cut",
            Self::UnknownCode => "unknown code",
        }
    }
}
