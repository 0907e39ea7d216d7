//! Finding suspended fibers through the pool that their stacks come from, with no walk of the heap.

use stackbraid_arch::abi::LARGEST_PAGE_SIZE;
use stackbraid_runtime::{ListedThread, SuspendedFiber};
use stackbraid_snapshot::{Address, Fields, PAGE_SIZE, WORD};
use stackbraid_unwind::Object;

use crate::layout::{EC_FIBER, Feature, ec};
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

pub fn suspended(
    objects: Objects<'_>,
    library: &Object,
    threads: &[ListedThread],
) -> Vec<SuspendedFiber> {
    if !objects.layout.has(Feature::Fibers) {
        return Vec::new();
    }
    let pointer = |at| objects.memory.non_null(at);
    let pooled: Vec<Address> = vm_stacks(objects, library)
        .into_iter()
        .filter_map(|stack| fiber_of(objects, stack))
        .collect();
    // A coroutine is a stack pointer and then its argument, which is the fiber.
    let coroutine = pooled.iter().find_map(|&fiber| {
        COROUTINE_OFFSETS
            .step_by(WORD as usize)
            .find(|&offset| pointer(fiber + offset + WORD) == Some(fiber))
    });
    let roots = threads
        .iter()
        .filter_map(|thread| pointer(thread.status.id + objects.layout.thread_root_fiber));
    let suspended = roots.chain(pooled).filter_map(|fiber| {
        let context = fiber + objects.layout.fiber_ec;
        let thread = pointer(context + ec::THREAD)?;
        threads.iter().find(|listed| listed.status.id == thread && listed.context != context)?;
        Some(SuspendedFiber { thread, context, saved_sp: pointer(fiber + coroutine?)? })
    });
    suspended.collect()
}

/// Where the VM stack of each slot of the pool begins.
fn vm_stacks(objects: Objects<'_>, library: &Object) -> Vec<Address> {
    let read = |pool: Address, at: Address| {
        let fields = objects.memory.bytes(at, allocation::LENGTH)?;
        let guard =
            fields.word_at(allocation::STRIDE)?.checked_sub(fields.word_at(allocation::SIZE)?)?;
        let is_page = guard.is_power_of_two() && (PAGE_SIZE..=LARGEST_PAGE_SIZE).contains(&guard);
        (fields.pointer_at(allocation::POOL)? == pool && is_page).then_some(fields)
    };
    let pool = objects.variables(library).into_iter().find_map(|(start, bytes)| {
        (0..bytes.len() as u64).step_by(WORD as usize).find_map(|offset| {
            let first =
                bytes.pointer_at(offset).filter(|first| first.0 > 0xffff && first.0 % WORD == 0)?;
            Some((start + offset, read(start + offset, first)?))
        })
    });
    let Some((pool, first)) = pool else { return Vec::new() };
    let vm_stack_size =
        objects.memory.word(pool + objects.layout.fiber_pool_vm_stack_size).unwrap_or(0);
    let allocations = std::iter::successors(Some(first), |fields| {
        read(pool, fields.pointer_at(allocation::NEXT)?)
    });
    let stacks = allocations.take(MAX_STACKS).flat_map(|fields| {
        let [base, stride, count] = [allocation::BASE, allocation::STRIDE, allocation::COUNT]
            .map(|at| fields.word_at(at).unwrap_or(0));
        (1..=count).map(move |slot| Address(base) + slot.wrapping_mul(stride) - vm_stack_size)
    });
    stacks.take(MAX_STACKS).collect()
}

/// The fiber that uses this VM stack. Its machine stack begins just below.
fn fiber_of(objects: Objects<'_>, vm_stack: Address) -> Option<Address> {
    let words = objects.memory.bytes(vm_stack - FIRST_FRAMES, FIRST_FRAMES)?;
    words.chunks_exact(WORD as usize).rev().filter_map(|word| word.pointer_at(0)?.non_null()).find(
        |&fiber| {
            let context = objects
                .memory
                .bytes(fiber + objects.layout.fiber_ec, EC_FIBER + WORD)
                .unwrap_or_default();
            context.pointer_at(ec::VM_STACK) == Some(vm_stack)
                && context.pointer_at(EC_FIBER) == Some(fiber)
        },
    )
}
