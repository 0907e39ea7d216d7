//! A runtime's objects and the references between them, in a copy of its process.

use std::ops::Range;

use stackbraid_snapshot::{Address, Registers};
use stackbraid_unwind::Code;

use crate::Unsupported;

/// A place for an object. The places of a heap are numbered from 0.
pub type Slot = u32;

/// An index into [`ObjectSpace::classes`].
pub type ClassId = u32;

/// Why an object is alive although nothing refers to it. Of two roots that reach an object, the
/// earlier kind is taken to hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootKind {
    /// A class or module that a constant names.
    Module,
    /// The value of a global variable.
    Global,
    /// A thread that is alive.
    Thread,
    /// Something that the runtime or an extension has registered, or a word on a machine stack.
    Other,
}

/// Whether the program can see an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// It can.
    Visible,
    /// It is a part of the object that holds it, such as a block's variables.
    Part,
    /// It is code, or a cache of the runtime's, and a path avoids it.
    Code,
}

/// A class, or a kind of internal object.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Class {
    pub name: String,
    pub visibility: Visibility,
}

/// What is in a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Measured {
    /// The size of the slot.
    pub slot_bytes: u64,
    /// The size of its object, with the slot; `None` if the slot is free.
    pub object_bytes: Option<u64>,
}

/// Sums of bytes over a heap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// The sizes of all slots.
    pub in_slots: u64,
    /// The pages that are kept for later, and have no slots yet.
    pub in_empty_pages: u64,
    /// What the objects that were visited have reserved, and is not resident.
    pub untouched: u64,
}

/// What a reference is called in a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Such as `@entries` or `[:users]`.
    Relative(String),
    /// Such as `Cache::STORE`, which needs no steps before it.
    Absolute(String),
}

/// What could not be followed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unfollowed {
    /// References that led to no object, and objects whose references could not all be listed.
    pub count: u64,
    /// Why the first of those objects could not.
    pub first_reason: Option<String>,
}

/// The objects of a process that stands still.
pub trait ObjectSpace {
    /// How many slots there are.
    fn slot_count(&self) -> u32;

    /// Its sums, so far.
    fn totals(&self) -> Totals;

    /// A slot's address in the process.
    fn address(&self, slot: Slot) -> Address;

    /// The roots, in the order of their kinds.
    fn roots(&self) -> Vec<(RootKind, Slot)>;

    /// Appends an object's references, and returns its class and size; `None` for a free slot.
    fn visit(&mut self, slot: Slot, references: &mut Vec<Slot>) -> Option<(ClassId, u64)>;

    /// Measures a slot that may be free, or hold garbage.
    fn measure(&mut self, slot: Slot) -> Measured;

    /// The classes of the objects that have been visited.
    fn classes(&self) -> &[Class];

    /// What could not be followed so far.
    fn unfollowed(&self) -> Unfollowed;

    /// What a root is called at the start of a path.
    fn name_root(&mut self, slot: Slot) -> String;

    /// Names references from one object to each of `to`. Keys that are data are given only with `values`.
    fn name_references(&mut self, from: Slot, to: &[Slot], values: bool) -> Vec<Option<Step>>;

    /// The start of an object's contents, as text.
    fn sample(&mut self, slot: Slot) -> Option<String>;
}

/// A runtime whose objects can be walked.
pub trait HeapWalker {
    /// A byte and its bits, of which one is set while the collector is at work. A copy taken then
    /// could not be trusted.
    fn collecting_flag(&self) -> Option<(Address, u8)>;

    /// Its objects. `code` reads from a copy, which has the `resident` ranges at hand, and was
    /// taken while its threads had these registers.
    fn object_space<'a>(
        &'a self,
        code: &'a Code,
        resident: &[Range<Address>],
        threads: &[Registers],
    ) -> Result<Box<dyn ObjectSpace + 'a>, Unsupported>;
}
