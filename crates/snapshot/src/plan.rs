//! What to copy from a thread, described as data so that capture needs to know no runtime.

use crate::Address;
use crate::links::Links;

/// The most reads in a plan.
pub const MAX_READS: usize = 11;
/// The longest single read.
pub const MAX_READ_LENGTH: u64 = 504;
/// The most bytes of a native stack that a sample copies, counted from the leaf.
pub const MAX_NATIVE_STACK: u64 = 256 << 10;
/// The same for each of an interpreter's two stacks.
pub const MAX_INTERPRETER_STACK: u64 = 128 << 10;
/// The frames that start a thread lie within this many bytes past the stack that a runtime uses.
pub const ROOT_FRAMES: u64 = 2048;
/// How much is copied of a stack that is not the runtime's, such as a signal stack.
pub const FOREIGN_STACK: u64 = 32 << 10;
/// The thread-local storage above a thread's stack is taken to be smaller than this.
pub const LARGEST_TLS: u64 = 64 << 10;
/// How many environments are followed from each interpreter frame.
pub const ENVIRONMENT_HOPS: usize = 10;
/// The most environments that are copied singly.
pub const MAX_ENVIRONMENTS: u64 = 2048;
/// The bytes of an environment.
pub const ENVIRONMENT_SIZE: u64 = 24;

/// Where a read's address comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    /// Zero: the offset is the address.
    Absolute,
    /// The thread pointer.
    ThreadPointer,
    /// The pointer that an earlier read found `at` this offset. If it is null, nothing is read.
    Pointer {
        /// The earlier read.
        read: ReadId,
        /// The pointer's offset in what that read copied.
        at: u64,
    },
}

/// A read's place in its plan.
pub type ReadId = usize;

/// A small copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Read {
    /// What `offset` counts from.
    pub base: Base,
    /// Added to the base, wrapping.
    pub offset: u64,
    /// A whole number of words.
    pub length: u64,
}

/// An interpreter's stack area, and the offsets in a thread's context that describe it.
///
/// ```text
/// area                     top              frame                  area + words
///  | values, environments → |      free      | ← frames, leaf first |
/// ```
///
/// An environment is three words, `[method, parent, flags]`, addressed by its last. It may have
/// moved to the heap, and then it is copied singly. The pointer to its parent may have a tag in its low bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interpreter {
    /// The read that copies the context.
    pub context: ReadId,
    /// In the context: the start of the stack area.
    pub area: u64,
    /// In the context: the area's size in words.
    pub area_words: u64,
    /// In the context: the leaf frame.
    pub frame: u64,
    /// In the context: a pointer into the native stack, for when a signal stack is in use.
    pub native_anchor: u64,
    /// In the context: the root end of the native stack.
    pub native_end: u64,
    /// In the context: the size of the native stack, or more than half of it.
    pub native_size: u64,
    /// The size of a frame.
    pub frame_size: u64,
    /// In a frame: the top of its values.
    pub frame_top: u64,
    /// In a frame: its code.
    pub frame_code: u64,
    /// In a frame: its environment.
    pub frame_environment: u64,
    /// The flag of an environment that has no parent.
    pub outermost_flag: u64,
}

/// How to tell whether a thread holds its runtime's lock, which it releases for blocking calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LockReads {
    /// The read that copies the runtime's own record of the thread.
    pub thread: ReadId,
    /// The read that copies the address of the owner's record.
    pub owner: ReadId,
    /// In the interpreter's context: the native stack pointer as of the last release.
    pub released_at: u64,
}

/// What to copy beside the registers and the native stack, which are always copied.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct CapturePlan {
    reads: Vec<Read>,
    /// The interpreter's stacks, if there are any.
    pub interpreter: Option<Interpreter>,
    /// The runtime's lock, if there is one.
    pub lock: Option<LockReads>,
    /// What the interpreter's frames lead to.
    pub links: Option<Links>,
}

impl CapturePlan {
    /// Adds a read, rounded up to whole words.
    ///
    /// # Panics
    /// If the plan outgrows its limits, which is a fault in the runtime's support.
    pub fn read(&mut self, base: Base, offset: u64, length: u64) -> ReadId {
        assert!(self.reads.len() < MAX_READS && length <= MAX_READ_LENGTH, "the plan is too large");
        self.reads.push(Read { base, offset, length: length.next_multiple_of(crate::WORD) });
        self.reads.len() - 1
    }

    /// Adds a read at a fixed address.
    pub fn read_at(&mut self, at: Address, length: u64) -> ReadId {
        self.read(Base::Absolute, at.0, length)
    }

    /// The reads, in the order in which they are made.
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }
}
