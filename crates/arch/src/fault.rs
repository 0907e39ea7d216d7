use crate::Address;

/// Why interpreting could not go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// An instruction outside the subset that we interpret.
    #[error("it uses the instruction `{0}`, which stackbraid can't interpret")]
    Unknown(String),
    /// A read or write outside the target's memory.
    #[error("it reads {0}, which is not readable")]
    Unreadable(Address),
    /// A division by zero, or one that overflows.
    #[error("it divides by zero")]
    Division,
    /// The function runs for too long.
    #[error("it runs for too long without returning")]
    OutOfFuel,
}
