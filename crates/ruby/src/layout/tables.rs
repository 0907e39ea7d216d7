//! The layouts of the releases that we know, for Rubies that are stripped, and so that no DWARF need
//! be read for the others. The example `layout` of this crate prints what a new one must say.

use super::features::Faults;
use super::fields::{ClassFields, GcFlags, IdNames, Layout, Pthread, WaitingReason};
use super::heap::{ClassTable, HeapLayout};
use super::values::{
    ClassIvars, Embedding, HashTable, ShapeLayout, StLayout, TooComplex, ValueLayout, user_flag,
};
use super::version::Version;

/// The first and the last release that each table has been checked against.
const RELEASES: [(Version, u32, &Layout); 7] = [
    (Version(3, 1, 0), 7, &RUBY_3_1),
    (Version(3, 2, 0), 2, &RUBY_3_2),
    (Version(3, 2, 3), 11, &RUBY_3_2_3),
    (Version(3, 3, 0), 13, &RUBY_3_3),
    (Version(3, 4, 0), 12, &RUBY_3_4),
    (Version(4, 0, 0), 5, &RUBY_4_0),
    (Version(4, 0, 6), 9, &RUBY_4_0_6),
];

/// How a table fits a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Release,
    /// It is of an earlier patch release.
    Series,
    EarlierSeries,
}

/// The last table that is not later than a version; `None` if that is too old.
pub fn nearest(version: Version) -> Option<(&'static Layout, Fit)> {
    let &(Version(major, minor, _), last, layout) =
        RELEASES.iter().rfind(|(first, ..)| *first <= version)?;
    let fit = match version {
        _ if (version.0, version.1) != (major, minor) => Fit::EarlierSeries,
        Version(.., patch) if patch > last => Fit::Series,
        _ => Fit::Release,
    };
    Some((layout, fit))
}

/// The tables are for glibc on x86-64. These are the forms that one may take on this CPU, among
/// which the checks of a process choose.
pub fn variants(table: &Layout) -> Vec<Layout> {
    /// By how much a `pthread_mutex_t` is larger than 40 bytes: with glibc, and with musl.
    const MUTEX_GROWTHS: &[u64] = if cfg!(target_arch = "aarch64") { &[8, 0] } else { &[0] };
    const CONDITION_SIZE: u64 = 48;
    let mut variants: Vec<_> = MUTEX_GROWTHS.iter().map(|&by| with_mutexes(table, by)).collect();
    // A thread's two condition variables share their place only with glibc (thread_pthread.h).
    if let Pthread::InThread(_) = table.thread_pthread {
        let thread_group = table.thread_group + CONDITION_SIZE;
        variants.push(Layout { thread_group, ..with_thread_tail(table, CONDITION_SIZE) });
    }
    variants
}

/// A thread has one mutex. A Ractor has one before its threads, and one in their scheduler.
fn with_mutexes(table: &Layout, growth: u64) -> Layout {
    let before_owner = if table.thread_coroutine.is_some() { 2 } else { 1 };
    Layout {
        ractor_threads: table.ractor_threads + growth,
        ractor_gvl_owner: table.ractor_gvl_owner + before_owner * growth,
        ractor_main_thread: table.ractor_main_thread + 2 * growth,
        ..with_thread_tail(table, growth)
    }
}

fn with_thread_tail(table: &Layout, later: u64) -> Layout {
    Layout {
        thread_locking_mutex: table.thread_locking_mutex + later,
        thread_join_list: table.thread_join_list + later,
        thread_root_fiber: table.thread_root_fiber + later,
        thread_blocking: table.thread_blocking + later,
        thread_name: table.thread_name + later,
        ..*table
    }
}

const RUBY_3_1: Layout = Layout {
    vm_main_ractor: 32,
    vm_main_thread: 40,
    frame_size: 64,
    frame_jit_return: 56,
    ec_stack_start: 144,
    iseq_body: 16,
    iseq_type: 0,
    iseq_size: 4,
    iseq_encoded: 8,
    iseq_param_flags: 16,
    iseq_param_block: 44,
    iseq_path: 64,
    iseq_label: 80,
    iseq_info: 120,
    iseq_info_count: 136,
    iseq_info_index: 144,
    iseq_info_entry_size: 12,
    iseq_parent: 168,
    iseq_call_data: 192,
    iseq_local_table: 152,
    iseq_local_count: 240,
    thread_ec: 40,
    thread_pthread: Pthread::InThread(80),
    pthread_size: 0,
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
    thread_group: 176,
    thread_blocking: 344,
    ractor_main_thread: 528,
    mutex_thread: None,
    fiber_ec: 80,
    fiber_pool_vm_stack_size: 56,
    class_fields: ClassFields::Ivars,
    class_methods: ClassTable::InExtension(24, 16),
    singleton_flag: 0x1000,
    has_size_pools: false,
    old_flags: 0x60,
    gc_flags: GcFlags { during_gc: 1 << 5, during_compacting: 1 << 6 },
    gc_clock_encloses_flag: true,
    collects_by_ractor: false,
    id_names: IdNames::Arrays,
    last_operator_id: 0xa9,
    nil: 8,
    tail_call_flag: 1 << 8,
    jit_publishes_frames_early: true,
    has_zjit: false,
    has_zjit_frames: false,
    inspects_keys_as_labels: false,
    values: ValueLayout {
        undef: 0x34,
        struct_length_bits: 2,
        bignum_length_bits: 3,
        struct_contents: 16,
        st: StLayout {
            size: 56,
            count: 16,
            entries_start: 32,
            entries_bound: 40,
            entries: 48,
            bins: Some(24),
        },
        hash_table: HashTable::Behind(16),
        superclass: 16,
        shapes: None,
        ivars_embedding: Embedding::WhenSet(user_flag(1)),
        class_ivars: ClassIvars::InExtension(24),
        constants: ClassTable::InExtension(24, 24),
    },
    heap: HeapLayout {
        page_size: 16 << 10,
        page_start: 32,
        page_slot_size: 0,
        page_body: None,
        shared_flag: user_flag(2),
        shared_root_flag: user_flag(5),
        generic_ivars_flags: 1 << 10,
        fields_imemo: None,
        ec_local_storage: 56,
        ec_storage: None,
    },
    faults: Faults::NONE,
};

const SHAPES_3_2: ShapeLayout = ShapeLayout {
    size: 32,
    index_mask: u32::MAX,
    parent: 28,
    count: 16,
    count_mask: u16::MAX,
    kind: 24,
    too_complex: TooComplex::TypeWithIdTable(6),
};

const RUBY_3_2: Layout = Layout {
    ec_stack_start: 152,
    iseq_info: 112,
    iseq_info_count: 128,
    iseq_info_index: 136,
    iseq_parent: 160,
    iseq_call_data: 184,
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
    thread_group: 128,
    thread_blocking: 296,
    class_methods: ClassTable::Inline(24),
    has_size_pools: true,
    nil: 4,
    jit_publishes_frames_early: false,
    values: ValueLayout {
        undef: 0x24,
        shapes: Some(SHAPES_3_2),
        class_ivars: ClassIvars::Behind(32),
        constants: ClassTable::Inline(40),
        ..RUBY_3_1.values
    },
    heap: HeapLayout {
        page_size: 64 << 10,
        shared_root_flag: user_flag(12),
        ec_storage: Some(80),
        ..RUBY_3_1.heap
    },
    ..RUBY_3_1
};

const RUBY_3_2_3: Layout = Layout {
    values: ValueLayout {
        shapes: Some(ShapeLayout { too_complex: TooComplex::Type(6), ..SHAPES_3_2 }),
        ..RUBY_3_2.values
    },
    ..RUBY_3_2
};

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
    thread_group: 256,
    thread_blocking: 424,
    ractor_main_thread: 392,
    class_fields: ClassFields::Inline { path: 152, attached: 128 },
    old_flags: 0x20,
    gc_clock_encloses_flag: false,
    tail_call_flag: 1 << 7,
    values: ValueLayout {
        struct_length_bits: 7,
        hash_table: HashTable::Embedded { st: 24, pairs: 32 },
        shapes: Some(ShapeLayout { size: 40, too_complex: TooComplex::Type(4), ..SHAPES_3_2 }),
        ..RUBY_3_2.values
    },
    ..RUBY_3_2
};

const RUBY_3_4: Layout = Layout {
    ec_stack_start: 144,
    thread_join_list: 376,
    thread_root_fiber: 424,
    thread_name: 448,
    thread_blocking: 440,
    singleton_flag: 0x2000,
    last_operator_id: 0xaa,
    inspects_keys_as_labels: true,
    heap: HeapLayout {
        page_start: 40,
        page_body: Some(32),
        shared_flag: user_flag(0),
        ..RUBY_3_2.heap
    },
    ..RUBY_3_3
};

const RUBY_4_0: Layout = Layout {
    ec_stack_start: 176,
    iseq_parent: 168,
    iseq_call_data: 192,
    iseq_local_count: 240,
    thread_status: 248,
    thread_locking_mutex: 352,
    thread_join_list: 384,
    thread_coroutine: Some(200),
    thread_waiting_reason: Some(WaitingReason { flags: 136, fd: 156 }),
    ractor_threads: 184,
    ractor_gvl_owner: 256,
    thread_group: 264,
    ractor_main_thread: 320,
    mutex_thread: Some(8),
    class_fields: ClassFields::Inline { path: 152, attached: 136 },
    class_methods: ClassTable::Inline(48),
    last_operator_id: 0xab,
    has_zjit: true,
    values: ValueLayout {
        bignum_length_bits: 9,
        superclass: 32,
        shapes: Some(ShapeLayout {
            size: 40,
            index_mask: (1 << 19) - 1,
            parent: 24,
            count: 28,
            count_mask: u16::MAX,
            kind: 32,
            too_complex: TooComplex::IdBit(1 << 27),
        }),
        ivars_embedding: Embedding::WhenClear(user_flag(4)),
        class_ivars: ClassIvars::FieldsObject(40),
        constants: ClassTable::Inline(56),
        ..RUBY_3_3.values
    },
    heap: HeapLayout {
        // A shape's index, and the mark of one that is too complex.
        generic_ivars_flags: (((1 << 19) - 1) | 1 << 27) << 32,
        fields_imemo: Some(13),
        ec_local_storage: 72,
        ec_storage: Some(96),
        ..RUBY_3_4.heap
    },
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
    thread_group: 272,
    thread_blocking: 448,
    ractor_main_thread: 328,
    ..RUBY_4_0
};
