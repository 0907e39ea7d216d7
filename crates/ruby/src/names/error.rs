use stackbraid_snapshot::Address;

/// Why a control frame has no name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NamingError {
    #[error("its environment was not copied, or holds no frame's flags")]
    NoFlags,
    #[error("its method entry is another method's, as in a frame that is half written")]
    OtherMethod,
    #[error("the GC's state can't be read")]
    GcUnreadable,
    #[error("a GC ran during both attempts to read it")]
    GcInterfered,
    #[error("{0} holds no iseq any more")]
    IseqFreed(Address),
    #[error("the body of the iseq at {0} can't be read")]
    IseqUnreadable(Address),
    #[error("the iseq at {0} is too young to be sure that it is the one that ran")]
    IseqTooYoung(Address),
    #[error("its iseq is nested too deeply")]
    NestedTooDeeply,
    #[error("its pc lies outside its iseq's bytecode")]
    PcOutsideIseq,
    #[error("{0} holds no C method's entry any more")]
    CfuncFreed(Address),
    #[error("its method entry is gone, so its class is not known")]
    ClassUnknown,
}
