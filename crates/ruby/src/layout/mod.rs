//! Where CRuby keeps things. Only what is the same in every build of a series is here; what moves
//! between builds is asked of the binary.

pub mod heap;
#[cfg(test)]
mod tests;
pub mod values;

use std::fmt;

/// Fields that lie in the same place in every supported version.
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
    pub const BODY: u64 = 16;
    pub const TYPE: u64 = 0;
    pub const SIZE: u64 = 4;
    pub const ENCODED: u64 = 8;
    pub const PARAM_FLAGS: u64 = 16;
    pub const PARAM_BLOCK: u64 = 44;
    pub const PATH: u64 = 64;
    pub const LABEL: u64 = 80;
    /// Counted from `parent_iseq`.
    pub const CALL_DATA: u64 = 24;
    /// Counted from `insns_info.body`.
    pub const INFO_COUNT: u64 = 16;
    pub const INFO_INDEX: u64 = 24;
    pub const INFO_ENTRY_SIZE: u64 = 12;

    /// `enum rb_iseq_type`.
    pub mod kind {
        pub const METHOD: u32 = 1;
        pub const BLOCK: u32 = 2;
        pub const RESCUE: u32 = 4;
        pub const ENSURE: u32 = 5;
        pub const EVAL: u32 = 6;
        pub const PLAIN: u32 = 8;
    }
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
    pub const MAIN_RACTOR: u64 = 32;
    pub const MAIN_THREAD: u64 = 40;
}

pub const RACTOR_ID: u64 = 8;
pub const FIBER_EC: u64 = 80;
/// Where a context points at its fiber.
pub const EC_FIBER: u64 = 40;

/// A Ruby version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    pub const OLDEST: Self = Self(3, 1, 0);

    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// Where a class keeps its name, and a singleton class its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassFields {
    /// As hidden instance variables.
    Ivars,
    /// In the class itself.
    Inline { path: u64, attached: u64 },
}

/// Where a thread's `pthread_t` is, with its kernel id behind it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pthread {
    InThread(u64),
    InNativeThread(u64),
}

/// Where an M:N thread says what it waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WaitingReason {
    pub flags: u64,
    pub fd: u64,
}

/// What differs between series.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub frame_size: u64,
    pub frame_jit_return: u64,
    pub ec_stack_start: u64,
    pub iseq_info: u64,
    pub iseq_parent: u64,
    pub iseq_local_table: u64,
    pub iseq_local_count: u64,
    pub thread_ec: u64,
    pub thread_pthread: Pthread,
    pub thread_status: u64,
    pub thread_ready_node: u64,
    pub thread_locking_mutex: u64,
    pub thread_join_list: u64,
    pub thread_root_fiber: u64,
    pub thread_name: u64,
    /// An M:N thread's coroutine.
    pub thread_coroutine: Option<u64>,
    pub thread_waiting_reason: Option<WaitingReason>,
    pub ractor_threads: u64,
    pub ractor_gvl_owner: u64,
    /// A Mutex points at its owner's thread here, instead of at its fiber.
    pub mutex_thread: Option<u64>,
    pub class_fields: ClassFields,
    pub singleton_flag: u64,
    /// Strings and arrays are embedded in slots of several sizes.
    pub has_size_pools: bool,
    /// The flags of an object that only a major collection frees.
    pub old_flags: u64,
    /// The clock of `GC.stat[:time]` starts before a pause is flagged and stops after, not within.
    pub gc_clock_encloses_flag: bool,
    pub last_operator_id: u64,
    pub nil: u64,
    pub tail_call_flag: u64,
    /// Its YJIT makes a frame current before it has filled it.
    pub jit_publishes_frames_early: bool,
    pub has_zjit: bool,
    /// `Hash#inspect` writes `{a: 1, "b" => 2}`, and not `{:a=>1, "b"=>2}`.
    pub inspects_keys_as_labels: bool,
    pub values: values::ValueLayout,
    pub heap: heap::HeapLayout,
}

const RUBY_3_1: Layout = Layout {
    frame_size: 64,
    frame_jit_return: 56,
    ec_stack_start: 144,
    iseq_info: 120,
    iseq_parent: 168,
    iseq_local_table: 152,
    iseq_local_count: 240,
    thread_ec: 40,
    thread_pthread: Pthread::InThread(80),
    thread_status: 92,
    thread_ready_node: 104,
    thread_locking_mutex: 264,
    thread_join_list: 280,
    thread_root_fiber: 328,
    thread_name: 352,
    thread_coroutine: None,
    thread_waiting_reason: None,
    ractor_threads: 304,
    ractor_gvl_owner: 336,
    mutex_thread: None,
    class_fields: ClassFields::Ivars,
    singleton_flag: 0x1000,
    has_size_pools: false,
    old_flags: 0x60,
    gc_clock_encloses_flag: true,
    last_operator_id: 0xa9,
    nil: 8,
    tail_call_flag: 1 << 8,
    jit_publishes_frames_early: true,
    has_zjit: false,
    inspects_keys_as_labels: false,
    values: values::RUBY_3_1,
    heap: heap::RUBY_3_1,
};

/// Beside any other libc, a thread holds two condition variables in place of one (`native_thread_data_t`).
const RUBY_3_1_WITHOUT_GLIBC: Layout = Layout {
    thread_locking_mutex: 312,
    thread_join_list: 328,
    thread_root_fiber: 376,
    thread_name: 400,
    ..RUBY_3_1
};

const RUBY_3_2: Layout = Layout {
    ec_stack_start: 152,
    iseq_info: 112,
    iseq_parent: 160,
    iseq_local_table: 144,
    iseq_local_count: 232,
    thread_ec: 48,
    thread_pthread: Pthread::InNativeThread(8),
    thread_status: 112,
    thread_ready_node: 56,
    thread_locking_mutex: 216,
    thread_join_list: 232,
    thread_root_fiber: 280,
    thread_name: 304,
    has_size_pools: true,
    nil: 4,
    jit_publishes_frames_early: false,
    values: values::RUBY_3_2,
    heap: heap::RUBY_3_2,
    ..RUBY_3_1
};

const RUBY_3_2_3: Layout = Layout { values: values::RUBY_3_2_3, ..RUBY_3_2 };

const RUBY_3_3: Layout = Layout {
    frame_size: 56,
    frame_jit_return: 48,
    thread_pthread: Pthread::InNativeThread(16),
    thread_status: 240,
    thread_ready_node: 72,
    thread_locking_mutex: 344,
    thread_join_list: 360,
    thread_root_fiber: 408,
    thread_name: 432,
    thread_coroutine: Some(192),
    thread_waiting_reason: Some(WaitingReason { flags: 136, fd: 152 }),
    ractor_threads: 256,
    ractor_gvl_owner: 328,
    class_fields: ClassFields::Inline { path: 152, attached: 128 },
    old_flags: 0x20,
    gc_clock_encloses_flag: false,
    tail_call_flag: 1 << 7,
    values: values::RUBY_3_3,
    ..RUBY_3_2
};

const RUBY_3_4: Layout = Layout {
    ec_stack_start: 144,
    thread_join_list: 376,
    thread_root_fiber: 424,
    thread_name: 448,
    singleton_flag: 0x2000,
    heap: heap::RUBY_3_4,
    inspects_keys_as_labels: true,
    last_operator_id: 0xaa,
    ..RUBY_3_3
};

const RUBY_4_0: Layout = Layout {
    ec_stack_start: 176,
    iseq_parent: 168,
    iseq_local_count: 240,
    thread_status: 248,
    thread_locking_mutex: 352,
    thread_join_list: 384,
    thread_coroutine: Some(200),
    thread_waiting_reason: Some(WaitingReason { flags: 136, fd: 156 }),
    ractor_threads: 184,
    ractor_gvl_owner: 256,
    mutex_thread: Some(8),
    class_fields: ClassFields::Inline { path: 152, attached: 136 },
    last_operator_id: 0xab,
    has_zjit: true,
    values: values::RUBY_4_0,
    heap: heap::RUBY_4_0,
    ..RUBY_3_4
};

const RUBY_4_0_6: Layout = Layout {
    thread_status: 256,
    thread_locking_mutex: 360,
    thread_join_list: 392,
    thread_root_fiber: 432,
    thread_name: 456,
    thread_coroutine: Some(208),
    thread_waiting_reason: Some(WaitingReason { flags: 144, fd: 164 }),
    ..RUBY_4_0
};

impl Layout {
    /// The layout of any patch release of a series that we know.
    pub fn of(version: Version) -> Option<&'static Self> {
        match version {
            Version(3, 1, _) => Some(&RUBY_3_1),
            Version(3, 2, ..3) => Some(&RUBY_3_2),
            Version(3, 2, _) => Some(&RUBY_3_2_3),
            Version(3, 3, _) => Some(&RUBY_3_3),
            Version(3, 4, _) => Some(&RUBY_3_4),
            Version(4, 0, ..6) => Some(&RUBY_4_0),
            Version(4, 0, _) => Some(&RUBY_4_0_6),
            _ => None,
        }
    }

    /// The layout of a Ruby that was built for another libc, if that differs.
    pub fn without_glibc(version: Version) -> Option<&'static Self> {
        matches!(version, Version(3, 1, _)).then_some(&RUBY_3_1_WITHOUT_GLIBC)
    }

    /// How much of an execution context we read.
    pub fn ec_length(&self) -> u64 {
        self.ec_stack_start + ec::STACK_MAXSIZE + 8
    }

    /// Whether an object with these flags is one that only a major collection frees.
    pub fn is_old(&self, flags: u64) -> bool {
        flags & self.old_flags == self.old_flags
    }

    /// How much of an iseq's body we read.
    pub fn iseq_body_length(&self) -> u64 {
        self.iseq_local_count + 8
    }

    /// How much of a thread we read.
    pub fn thread_length(&self) -> u64 {
        self.thread_name + 8
    }
}
