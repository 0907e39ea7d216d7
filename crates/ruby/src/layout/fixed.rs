//! What has been the same in every release.

pub mod ec {
    pub const VM_STACK: u64 = 0;
    pub const VM_STACK_SIZE: u64 = 8;
    pub const CFP: u64 = 16;
    pub const TAG: u64 = 24;
    pub const THREAD: u64 = 48;
    /// These two are counted from `machine.stack_start`.
    pub const STACK_END: u64 = 8;
    pub const STACK_MAXSIZE: u64 = 16;
}

pub mod cfp {
    pub const PC: u64 = 0;
    pub const SP: u64 = 8;
    pub const ISEQ: u64 = 16;
    pub const SELF: u64 = 24;
    pub const EP: u64 = 32;
}

pub mod iseq {
    /// `enum rb_iseq_type`.
    pub mod kind {
        pub const METHOD: u32 = 1;
        pub const BLOCK: u32 = 2;
        pub const RESCUE: u32 = 4;
        pub const ENSURE: u32 = 5;
        pub const EVAL: u32 = 6;
        pub const PLAIN: u32 = 8;
    }

    /// Among `param.flags`.
    pub const HAS_BLOCK: u32 = 1 << 6;
}

pub mod call {
    pub const DATA_CACHE: u64 = 8;
    pub const DATA_SIZE: u64 = 16;
    pub const CACHE_METHOD: u64 = 16;
    pub const INFO_NAME: u64 = 16;
    pub const INFO_FLAGS: u64 = 24;
    /// Bits in a word that stands for a call's information.
    pub const PACKED_FLAGS: u64 = 16;
    pub const PACKED_NAME: u64 = 32;
}

pub mod method {
    pub const DEFINITION: u64 = 16;
    pub const CALLED_ID: u64 = 24;
    pub const OWNER: u64 = 32;
    /// In the definition: the iseq, or the C function.
    pub const BODY: u64 = 8;
    pub const INVOKER: u64 = 16;
    pub const ORIGINAL_ID: u64 = 32;
    pub const DEFINITION_LENGTH: u64 = 40;
    /// The bits of a definition's first byte that hold its type, and two of those.
    pub const TYPE_MASK: u8 = 0xf;
    pub const TYPE_ISEQ: u8 = 0;
    pub const TYPE_CFUNC: u8 = 1;
    /// In a `vm_svar`: the method entry or cref whose place it has taken.
    pub const SVAR_DISPLACED: u64 = 8;
}

pub mod thread {
    pub const RACTOR: u64 = 24;
    pub const VM: u64 = 32;
    pub const NATIVE: u64 = 40;
    /// Counted from the `pthread_t`.
    pub const TID: u64 = 8;
}

pub mod vm {
    pub const RACTORS: u64 = 8;
}

pub const RACTOR_ID: u64 = 8;
/// Where a context points at its fiber.
pub const EC_FIBER: u64 = 40;
/// Where a `T_DATA` points at its struct.
pub const DATA: u64 = 32;
