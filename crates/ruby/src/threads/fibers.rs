//! Finding suspended fibers through the pool that their stacks come from, with no walk of the heap.

use std::cell::Cell;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use stackbraid_arch::abi::LARGEST_PAGE_SIZE;
use stackbraid_runtime::{ListedThread, SuspendedFiber};
use stackbraid_snapshot::plan::MAX_INTERPRETER_STACK;
use stackbraid_snapshot::{Address, Fields, PAGE_SIZE, WORD};
use stackbraid_unwind::Object;

use crate::layout::{EC_FIBER, Feature, cfp, ec};
use crate::object::Objects;

mod allocation {
    pub const BASE: u64 = 0;
    pub const SIZE: u64 = 8;
    pub const STRIDE: u64 = 16;
    pub const COUNT: u64 = 24;
    pub const POOL: u64 = 32;
    pub const NEXT: u64 = 40;
    pub const LENGTH: u64 = 48;
}

/// With Ruby's names for them. The pool begins with its list of allocations.
pub const FIELDS: [(u64, &str); 7] = [
    (0, "fiber_pool.allocations"),
    (allocation::BASE, "fiber_pool_allocation.base"),
    (allocation::SIZE, "fiber_pool_allocation.size"),
    (allocation::STRIDE, "fiber_pool_allocation.stride"),
    (allocation::COUNT, "fiber_pool_allocation.count"),
    (allocation::POOL, "fiber_pool_allocation.pool"),
    (allocation::NEXT, "fiber_pool_allocation.next"),
];

const MAX_STACKS: usize = 200_000;
/// A fiber's first frames hold a pointer to it within this many bytes.
const FIRST_FRAMES: u64 = 1024;
/// A fiber's coroutine lies behind a `setjmp` buffer, whose size depends on the build.
const COROUTINE_OFFSETS: std::ops::Range<u64> = 400..1024;

/// What has been found out about the pool. A search takes thousands of reads, so none is repeated.
#[derive(Clone, Default)]
pub struct FiberPool {
    address: Cell<Option<Address>>,
    coroutine_offset: Cell<Option<u64>>,
    /// A bit for each word of the first frames that has been seen not to point at its fiber.
    other_words: Cell<u128>,
}

/// Whether a context is that of any fiber but this thread's first.
pub fn is_fiber(objects: Objects<'_>, thread: Address, context: Address) -> bool {
    let Objects { memory, layout } = objects;
    layout.has(Feature::Fibers)
        && memory.pointer(context + ec::THREAD) == Some(thread)
        && memory
            .non_null(thread + layout.thread_root_fiber)
            .is_some_and(|root| root + layout.fiber_ec != context)
}

impl FiberPool {
    pub fn suspended(
        &self,
        objects: Objects<'_>,
        library: &Object,
        threads: &[ListedThread],
    ) -> Vec<SuspendedFiber> {
        if !objects.layout.has(Feature::Fibers) {
            return Vec::new();
        }
        let pointer = |at| objects.memory.non_null(at);
        self.address.update(|known| known.or_else(|| find_pool(objects, library)));
        let stacks = self.address.get().map(|pool| vm_stacks(objects, pool)).unwrap_or_default();
        let pooled: Vec<_> =
            stacks.into_iter().filter_map(|stack| self.fiber_of(objects, stack)).collect();
        // A coroutine is a stack pointer and then its argument, which is the fiber.
        let coroutine_of = |&fiber: &Address| {
            COROUTINE_OFFSETS
                .step_by(WORD as usize)
                .find(|&offset| pointer(fiber + offset + WORD) == Some(fiber))
        };
        self.coroutine_offset
            .update(|known| known.or_else(|| pooled.iter().find_map(coroutine_of)));
        let roots = threads
            .iter()
            .filter_map(|thread| pointer(thread.status.id + objects.layout.thread_root_fiber));
        let all = roots
            .chain(pooled)
            .filter_map(|fiber| self.get(objects, fiber + objects.layout.fiber_ec));
        all.filter(|fiber| threads.iter().any(|listed| listed.status.id == fiber.thread)).collect()
    }

    /// `None` if it runs or has ended.
    pub fn get(
        &self,
        Objects { memory, layout }: Objects<'_>,
        context: Address,
    ) -> Option<SuspendedFiber> {
        let fields = memory.bytes(context, layout.ec_length())?;
        let (thread, leaf) = (fields.pointer_at(ec::THREAD)?, fields.pointer_at(ec::CFP)?);
        let stack = fields.pointer_at(ec::VM_STACK)?.non_null()?;
        if memory.pointer(thread + layout.thread_ec)? == context {
            return None;
        }
        let end = stack + fields.word_at(ec::VM_STACK_SIZE)?.wrapping_mul(WORD);
        let frames = memory.bytes(leaf, end.above(leaf).min(MAX_INTERPRETER_STACK))?;
        let values = memory
            .bytes(stack, frames.pointer_at(cfp::SP)?.above(stack).min(MAX_INTERPRETER_STACK))?;
        let saved_sp = memory.non_null(context - layout.fiber_ec + self.coroutine_offset.get()?)?;
        Some(SuspendedFiber {
            thread,
            context,
            saved_sp,
            digest: FxBuildHasher.hash_one((frames, values)),
        })
    }

    /// The fiber that uses this VM stack. Its machine stack begins just below.
    fn fiber_of(&self, objects: Objects<'_>, vm_stack: Address) -> Option<Address> {
        let bytes = objects.memory.bytes(vm_stack - FIRST_FRAMES, FIRST_FRAMES)?;
        let words = || {
            (0..FIRST_FRAMES / WORD)
                .filter_map(|index| Some((1u128 << index, bytes.pointer_at(index * WORD)?)))
        };
        let uses_stack = |&fiber: &Address| {
            let context = objects
                .memory
                .bytes(fiber + objects.layout.fiber_ec, EC_FIBER + WORD)
                .unwrap_or_default();
            context.pointer_at(ec::VM_STACK) == Some(vm_stack)
                && context.pointer_at(EC_FIBER) == Some(fiber)
        };
        let candidates = words().rev().filter(|(bit, _)| self.other_words.get() & bit == 0);
        let mut candidates: Vec<_> = candidates.filter_map(|(_, word)| word.non_null()).collect();
        candidates.dedup();
        let fiber = candidates.into_iter().find(uses_stack)?;
        let others = words().filter(|&(_, word)| word != fiber).fold(0, |all, (bit, _)| all | bit);
        // A fiber that is just starting may not have stored all of them yet.
        if others & !self.other_words.get() != 0
            && self.get(objects, fiber + objects.layout.fiber_ec).is_some()
        {
            self.other_words.update(|known| known | others);
        }
        Some(fiber)
    }
}

fn read_allocation(objects: Objects<'_>, pool: Address, at: Address) -> Option<Vec<u8>> {
    let fields = objects.memory.bytes(at, allocation::LENGTH)?;
    let guard =
        fields.word_at(allocation::STRIDE)?.checked_sub(fields.word_at(allocation::SIZE)?)?;
    let is_page = guard.is_power_of_two() && (PAGE_SIZE..=LARGEST_PAGE_SIZE).contains(&guard);
    (fields.pointer_at(allocation::POOL)? == pool && is_page).then_some(fields)
}

/// It is the variable whose first allocation points back at it.
fn find_pool(objects: Objects<'_>, library: &Object) -> Option<Address> {
    objects.variables(library).into_iter().find_map(|(start, bytes)| {
        (0..bytes.len() as u64).step_by(WORD as usize).find_map(|offset| {
            let first =
                bytes.pointer_at(offset).filter(|first| first.0 > 0xffff && first.0 % WORD == 0)?;
            read_allocation(objects, start + offset, first).map(|_| start + offset)
        })
    })
}

/// Where the VM stack of each slot of the pool begins.
fn vm_stacks(objects: Objects<'_>, pool: Address) -> Vec<Address> {
    let read = |at: Option<Address>| read_allocation(objects, pool, at?.non_null()?);
    let vm_stack_size =
        objects.memory.word(pool + objects.layout.fiber_pool_vm_stack_size).unwrap_or(0);
    let allocations = std::iter::successors(read(objects.memory.pointer(pool)), |fields| {
        read(fields.pointer_at(allocation::NEXT))
    });
    let stacks = allocations.take(MAX_STACKS).flat_map(|fields| {
        let [base, stride, count] = [allocation::BASE, allocation::STRIDE, allocation::COUNT]
            .map(|at| fields.word_at(at).unwrap_or(0));
        (1..=count).map(move |slot| Address(base) + slot.wrapping_mul(stride) - vm_stack_size)
    });
    stacks.take(MAX_STACKS).collect()
}
