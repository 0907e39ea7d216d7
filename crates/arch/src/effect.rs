//! What an instruction does to the stack and to the flow of control, on any CPU.

use crate::{Register, Target};

/// One step of an instruction. Its steps take place in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The first register becomes the second, plus this.
    Add(Register, Register, i64),
    /// The first register is loaded from the address in the second, plus this.
    Load(Register, Register, i64),
    /// The first register is stored there.
    Store(Register, Register, i64),
    /// The register changes in another way.
    Change(Register),
    /// A call.
    Call(Target),
    /// A jump to one of the cases of a `switch`. The next instruction may be one.
    Switch,
    /// Control may go to this address, or else goes on.
    Branch(u64),
    /// Control does not go on to the next instruction.
    End,
    /// Control goes to the address that the program counter was just given.
    Return,
}
