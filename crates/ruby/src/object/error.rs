use stackbraid_snapshot::Address;

/// Why a value could not be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("the memory at {0} can't be read")]
    Unreadable(Address),
    #[error("the value {0} has another type than expected")]
    WrongType(Address),
    #[error("the structure at {0} contradicts itself")]
    Damaged(Address),
}
