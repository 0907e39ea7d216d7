//! Carries out a plan from outside. The eBPF program does the same from inside the kernel.

use stackbraid_arch::abi::RED_ZONE;
use stackbraid_snapshot::links::Lifetimes;
use stackbraid_snapshot::plan::*;
use stackbraid_snapshot::{Address, Fields, Frozen, Memory, Overlay, Registers, Snapshot, WORD};

use crate::Libraries;
use crate::links::{self, Frames};

/// Addresses past which no native stack goes. Either may be null if it is not known.
#[derive(Debug, Default, Clone, Copy)]
pub struct StackEnds {
    /// The thread pointer, which glibc puts just past a thread's stack.
    pub thread_pointer: Address,
    /// The root end of the process's main stack.
    pub main: Address,
}

/// Copies a thread that stands still.
pub fn copy(
    plan: &CapturePlan,
    memory: &dyn Memory,
    registers: Registers,
    ends: StackEnds,
    snapshot: &mut Snapshot,
) {
    if let Some(frames) = copy_stacks(plan, memory, registers, ends, snapshot) {
        copy_objects(plan, memory, frames, snapshot);
    }
}

/// Copies a thread that may go on at any moment. Returns whether the copy is whole.
///
/// It must stand still only while its stacks are copied. What they point at stays until the next collection.
pub fn copy_waiting(
    plan: &CapturePlan,
    memory: &dyn Memory,
    (registers, ends): (Registers, StackEnds),
    snapshot: &mut Snapshot,
    libraries: Option<&mut Libraries>,
    stands_still: impl Fn() -> bool,
) -> bool {
    let frames = copy_stacks(plan, memory, registers, ends, snapshot);
    snapshot.code = libraries.map(|known| known.confirm(snapshot)).unwrap_or_default();
    if !stands_still() {
        return false;
    }
    let Some(frames) = frames else { return true };
    let (stacks, is_cut) = (snapshot.memory.clone(), frames.is_cut);
    copy_objects(plan, &Overlay::new(&stacks, Some(memory)), frames, snapshot);
    let is_uncollected = |lifetimes: Lifetimes| {
        let is_idle = |state: Option<u64>| state.is_some_and(|it| it & lifetimes.busy_bits == 0);
        let count = stacks.word(lifetimes.young_count);
        is_idle(stacks.word(lifetimes.state))
            && is_idle(memory.word(lifetimes.state))
            && count.is_some()
            && count == memory.word(lifetimes.young_count)
    };
    let lifetimes = plan.links.as_ref().and_then(|links| links.lifetimes);
    snapshot.has_late_objects = !stands_still();
    !snapshot.has_late_objects || !is_cut && lifetimes.is_some_and(is_uncollected)
}

fn copy_stacks(
    plan: &CapturePlan,
    memory: &dyn Memory,
    registers: Registers,
    ends: StackEnds,
    snapshot: &mut Snapshot,
) -> Option<Frames> {
    snapshot.memory.clear();
    snapshot.objects.clear();
    snapshot.has_late_objects = false;
    let mut copier = Copier { memory, frozen: &mut snapshot.memory, buffer: Vec::new(), ends };
    let found = copier.small_reads(plan);
    let context =
        plan.interpreter.and_then(|interpreter| Some((interpreter, found[interpreter.context]?)));
    (snapshot.registers, snapshot.context) = (registers, context.map(|(_, context)| context));
    let sp = snapshot.registers.sp();
    let Some((interpreter, context)) = context else {
        copier.native(sp - RED_ZONE, sp + MAX_NATIVE_STACK);
        return None;
    };
    copier.with_interpreter(&interpreter, context, sp)
}

/// Copies the environments that are not on the stack, and what the plan's links lead to.
fn copy_objects(
    plan: &CapturePlan,
    memory: &dyn Memory,
    mut frames: Frames,
    snapshot: &mut Snapshot,
) {
    let Some(interpreter) = &plan.interpreter else { return };
    let (frozen, ends) = (&mut snapshot.memory, StackEnds::default());
    frames.objects = Copier { memory, frozen, buffer: Vec::new(), ends }
        .environments(interpreter, &frames.bytes);
    if let Some(links) = &plan.links {
        links::follow(links, memory, &frames, snapshot);
    }
}

/// How a thread stands to its runtime's lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    Held,
    Released(Release),
}

/// Where a thread released the lock. Its stacks stand still from there to the root.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    native_sp: Address,
    /// The native method that it is in, which is the same in all threads and forks.
    pub method: Address,
}

/// `None` for a thread that is not the runtime's.
pub fn lock_of(plan: &CapturePlan, memory: &dyn Memory, thread_pointer: Address) -> Option<Lock> {
    let (reads, interpreter) = plan.lock.zip(plan.interpreter)?;
    let (mut frozen, ends) = (Frozen::default(), StackEnds { thread_pointer, main: Address::NULL });
    let found = Copier { memory, frozen: &mut frozen, buffer: Vec::new(), ends }.small_reads(plan);
    if frozen.pointer(found[reads.owner]?)? == found[reads.thread]? {
        return Some(Lock::Held);
    }
    let context = found[interpreter.context]?;
    let frame = frozen.pointer(context + interpreter.frame)?;
    let environment = memory.pointer(frame + interpreter.frame_environment)?;
    Some(Lock::Released(Release {
        native_sp: frozen.pointer(context + reads.released_at)?,
        method: memory.pointer(environment + WORD - ENVIRONMENT_SIZE)?,
    }))
}

struct Copier<'a> {
    memory: &'a dyn Memory,
    frozen: &'a mut Frozen,
    buffer: Vec<u8>,
    ends: StackEnds,
}

impl Copier<'_> {
    fn take(&mut self, at: Address, length: u64) -> bool {
        self.buffer.resize(length as usize, 0);
        let read = self.memory.read_some(at, &mut self.buffer);
        self.frozen.insert(at, &self.buffer[..read]);
        read == self.buffer.len()
    }

    fn small_reads(&mut self, plan: &CapturePlan) -> Vec<Option<Address>> {
        let mut found: Vec<Option<Address>> = Vec::new();
        for read in plan.reads() {
            let base = match read.base {
                Base::Absolute => Some(Address::NULL),
                Base::ThreadPointer => self.ends.thread_pointer.non_null(),
                Base::Pointer { read, at } => {
                    found[read].and_then(|earlier| self.frozen.pointer(earlier + at)?.non_null())
                }
            };
            found
                .push(base.map(|base| base + read.offset).filter(|&at| self.take(at, read.length)));
        }
        found
    }

    fn native(&mut self, start: Address, end: Address) {
        let limits = [end, self.ends.thread_pointer, self.ends.main + WORD];
        let length = limits.iter().map(|limit| limit.above(start)).fold(MAX_NATIVE_STACK, u64::min);
        self.take(start, length);
    }

    fn with_interpreter(
        &mut self,
        interpreter: &Interpreter,
        context: Address,
        sp: Address,
    ) -> Option<Frames> {
        let field = |offset| self.frozen.pointer(context + offset).unwrap_or_default();
        let (area, frame) = (field(interpreter.area), field(interpreter.frame));
        let area_end = area + field(interpreter.area_words).0.wrapping_mul(WORD);
        let (end, anchor) = (field(interpreter.native_end), field(interpreter.native_anchor));
        let reach = field(interpreter.native_size).0.wrapping_mul(2);

        if end.above(sp) <= reach {
            self.native(sp - RED_ZONE, end + ROOT_FRAMES);
        } else {
            self.native(sp - RED_ZONE, sp + FOREIGN_STACK);
            if !anchor.is_null() && end.above(anchor) <= reach {
                // A read from outside stops at the first hole, so the part that must exist goes alone.
                self.native((anchor - FOREIGN_STACK).page(), anchor.page());
                self.native(anchor.page(), end + ROOT_FRAMES);
            }
        }
        // The area may lie on the native stack, below the frames that started the thread.
        if self.ends.thread_pointer.above(area_end) < LARGEST_TLS {
            self.native(area_end, area_end + ROOT_FRAMES);
        }
        if area.is_null() || !(area..area_end).contains(&frame) {
            return None;
        }
        self.interpreter_stacks(interpreter, area, frame, area_end)
    }

    fn interpreter_stacks(
        &mut self,
        interpreter: &Interpreter,
        area: Address,
        leaf: Address,
        end: Address,
    ) -> Option<Frames> {
        if !self.take(leaf, end.above(leaf).min(MAX_INTERPRETER_STACK)) {
            return None;
        }
        let frames = std::mem::take(&mut self.buffer);
        // A JIT may not yet have written the leaf's top, so take the highest of three candidates.
        let top = [
            interpreter.frame_top,
            interpreter.frame_environment,
            interpreter.frame_size + interpreter.frame_top,
        ]
        .into_iter()
        .filter_map(|offset| Some(frames.pointer_at(offset)? + WORD))
        .filter(|top| (area..=leaf).contains(top))
        .fold(area, Address::max);
        let length = top.above(area).min(MAX_INTERPRETER_STACK);
        self.take(top - length, length);
        let (frame_size, is_cut) = (interpreter.frame_size, length < top.above(area));
        Some(Frames { leaf, bytes: frames, frame_size, is_cut, objects: Vec::new() })
    }

    /// Returns the frames' code, and their environments' methods.
    fn environments(&mut self, interpreter: &Interpreter, frames: &[u8]) -> Vec<Address> {
        let (mut budget, mut objects) = (MAX_ENVIRONMENTS, Vec::new());
        for frame in frames.chunks_exact(interpreter.frame_size as usize) {
            objects.extend(frame.pointer_at(interpreter.frame_code));
            let mut environment =
                frame.pointer_at(interpreter.frame_environment).unwrap_or_default();
            for _ in 0..ENVIRONMENT_HOPS {
                let start = environment + WORD - ENVIRONMENT_SIZE;
                if self.frozen.slice(start, ENVIRONMENT_SIZE).is_none() && budget > 0 {
                    budget -= 1;
                    self.take(start, ENVIRONMENT_SIZE);
                }
                objects.extend(self.frozen.pointer(start));
                match (self.frozen.word(environment), self.frozen.word(environment - WORD)) {
                    (Some(flags), Some(parent)) if flags & interpreter.outermost_flag == 0 => {
                        environment = Address(parent / WORD * WORD);
                    }
                    _ => break,
                }
            }
        }
        objects
    }
}
