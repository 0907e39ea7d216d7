//! What differs between releases, but for values and the heap.

use super::features::{Faults, Feature};
use super::fixed::{ec, thread};
use super::heap::{ClassTable, HeapLayout};
use super::values::ValueLayout;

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

/// How the names of IDs are kept, in chunks by their serial numbers (symbol.c).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IdNames {
    /// An Array of Arrays, in which each ID has its String and then its Symbol.
    Arrays,
    /// An `id_entry_dir` of `rb_darray`s, in which each ID has its Symbol and then its String.
    Directory,
}

/// Bits among the collector's flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GcFlags {
    pub during_gc: u8,
    pub during_compacting: u64,
}

/// Offsets are named after their struct and their field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub vm_main_ractor: u64,
    pub vm_main_thread: u64,
    pub frame_size: u64,
    pub frame_jit_return: u64,
    pub ec_stack_start: u64,
    /// In the iseq's slot. Its other fields are in that body.
    pub iseq_body: u64,
    pub iseq_type: u64,
    pub iseq_size: u64,
    pub iseq_encoded: u64,
    pub iseq_param_flags: u64,
    pub iseq_param_block: u64,
    pub iseq_path: u64,
    pub iseq_label: u64,
    pub iseq_info: u64,
    pub iseq_info_count: u64,
    pub iseq_info_index: u64,
    pub iseq_info_entry_size: u64,
    pub iseq_parent: u64,
    pub iseq_call_data: u64,
    pub iseq_local_table: u64,
    pub iseq_local_count: u64,
    pub thread_ec: u64,
    pub thread_pthread: Pthread,
    /// How far a thread's pointer lies above its `pthread_t`. The C library is asked for it.
    pub pthread_size: u64,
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
    /// These three are only checked. They have known values, and follow fields that are mostly zero.
    pub thread_group: u64,
    pub thread_blocking: u64,
    pub ractor_main_thread: u64,
    /// A Mutex points at its owner's thread here, instead of at its fiber.
    pub mutex_thread: Option<u64>,
    pub fiber_ec: u64,
    pub fiber_pool_vm_stack_size: u64,
    pub class_fields: ClassFields,
    pub class_methods: ClassTable,
    pub singleton_flag: u64,
    /// Strings and arrays are embedded in slots of several sizes.
    pub has_size_pools: bool,
    /// The flags of an object that only a major collection frees.
    pub old_flags: u64,
    pub gc_flags: GcFlags,
    /// The clock of `GC.stat[:time]` starts before a pause is flagged and stops after, not within.
    pub gc_clock_encloses_flag: bool,
    /// Each Ractor has a collector of its own.
    pub collects_by_ractor: bool,
    pub id_names: IdNames,
    pub last_operator_id: u64,
    pub nil: u64,
    pub tail_call_flag: u64,
    /// Its YJIT makes a frame current before it has filled it.
    pub jit_publishes_frames_early: bool,
    pub has_zjit: bool,
    /// Its ZJIT keeps a frame's pc and iseq in a `zjit_jit_frame_t`, and not in the frame.
    pub has_zjit_frames: bool,
    /// `Hash#inspect` writes `{a: 1, "b" => 2}`, and not `{:a=>1, "b"=>2}`.
    pub inspects_keys_as_labels: bool,
    pub values: ValueLayout,
    pub heap: HeapLayout,
    /// What has been found not to be so.
    pub faults: Faults,
}

impl Layout {
    /// Whether a feature's fields may be read.
    pub fn has(&self, feature: Feature) -> bool {
        self.faults.of(feature).is_none()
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
        let head = [self.iseq_type, self.iseq_size, self.iseq_encoded, self.iseq_param_flags];
        let names = [self.iseq_param_block, self.iseq_path, self.iseq_label, self.iseq_parent];
        let lines = [self.iseq_info, self.iseq_info_count, self.iseq_info_index];
        let rest = [self.iseq_call_data, self.iseq_local_table, self.iseq_local_count];
        end_of(head.into_iter().chain(names).chain(lines).chain(rest))
    }

    /// How much of a thread we read.
    pub fn thread_length(&self) -> u64 {
        let always = [self.thread_ec, thread::NATIVE];
        if !self.has(Feature::ThreadStates) {
            return end_of(always.into_iter());
        }
        let states = [self.thread_status, self.thread_ready_node, self.thread_name];
        let reason = self.thread_waiting_reason.into_iter().flat_map(|it| [it.flags, it.fd]);
        end_of(always.into_iter().chain(states).chain(self.thread_coroutine).chain(reason))
    }
}

/// The end of the last word that holds any of these fields.
fn end_of(offsets: impl Iterator<Item = u64>) -> u64 {
    (offsets.max().unwrap_or(0) + 1).next_multiple_of(8)
}
