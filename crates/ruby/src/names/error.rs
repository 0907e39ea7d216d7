use stackbraid_snapshot::Address;

/// Why a control frame has no name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NamingError {
    #[error("its environment was not copied, or holds no frame's flags")]
    NoFlags,
    #[error("its method entry is another method's, as in a frame that is half written")]
    OtherMethod,
    #[error("it did not come with the sample, and a GC may have freed or moved it since")]
    TooLate,
    #[error("the object at {0} can't be read")]
    Unreadable(Address),
    #[error("the object at {0} is not of the type that a frame has there")]
    WrongType(Address),
    #[error("it did not come with the sample, and may have changed since")]
    NotCopied,
    #[error("JIT code runs its frame, and may keep its variables in registers")]
    InRegisters,
    #[error("only the server's own code runs in it")]
    InServer,
    #[error("its iseq is nested too deeply")]
    NestedTooDeeply,
    #[error("its pc lies outside its iseq's bytecode")]
    PcOutsideIseq,
    #[error("the environment of its method was not copied, so its class is not known")]
    ClassUnknown,
}
