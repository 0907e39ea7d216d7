//! Walking a machine stack. It does no I/O on the stack: that is all in the snapshot.

mod cursor;
mod link_register;
mod rule;
mod scan;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use stackbraid_arch::Register;
use stackbraid_arch::abi::CALL_PUSHES;
use stackbraid_snapshot::{Address, Frozen, Registers, WORD};

use self::cursor::Step;
pub use self::cursor::{Cursor, UnwindError};
use crate::{Callee, Code, Location};

/// More frames than a copied stack can hold.
const MAX_FRAMES: usize = 20_000;

/// A frame that the runtime knows to be on the stack, because it did a `setjmp` there.
#[derive(Debug, Clone, Copy)]
pub struct Anchor {
    /// An address in its function.
    pub pc: Address,
    /// Its stack pointer.
    pub sp: Address,
    /// Its frame pointer.
    pub fp: Address,
}

/// A runtime's knowledge of the code that it generates.
pub trait GeneratedCode {
    /// The caller of a frame that lies in no file.
    fn caller(&self, walker: &Walker<'_>, cursor: &Cursor) -> Option<Cursor>;

    /// Whether it can name a frame whose caller it can't find.
    fn knows(&self, _: &Cursor) -> bool {
        false
    }
}

/// What a machine frame runs.
#[derive(Clone)]
pub enum Place {
    /// Code from a file.
    Compiled(Rc<Location>),
    /// Code that the runtime generated.
    Generated {
        /// Where it is.
        pc: Address,
        /// That is a return address.
        is_calling: bool,
    },
    /// Unknown frames, and why they are.
    Gap(UnwindError),
}

/// One frame of a machine stack.
#[derive(Clone)]
pub struct MachineFrame {
    /// What it runs.
    pub place: Place,
    /// Its return address, if the next frame leafward is what it called.
    pub returns_to: Option<Address>,
    /// The part of the stack that it occupies.
    pub span: std::ops::Range<Address>,
}

impl MachineFrame {
    /// Its location, if it has one.
    pub fn location(&self) -> Option<&Location> {
        match &self.place {
            Place::Compiled(location) => Some(location),
            _ => None,
        }
    }

    /// The start of its function, if that is known.
    pub fn function(&self) -> Option<Address> {
        self.location()?.function
    }

    /// Where the stack has its return address, if `callee` is the frame that it called.
    pub fn return_slot(&self, callee: &Self) -> Address {
        let rule = || callee.location()?.rule.as_ref()?.slot_of(Register::PC);
        let offset = if CALL_PUSHES == 0 { rule() } else { None };
        offset.map_or(self.span.start - WORD, |offset| self.span.start.offset(offset))
    }

    /// Where its call led, if it is making one.
    pub fn callee(&self, code: &Code) -> Option<Callee> {
        let returns_to = self.returns_to?;
        self.location()
            .map_or_else(|| code.decode_call(returns_to), |location| code.callee_at(location))
    }
}

/// Walks the stack of one snapshot.
pub struct Walker<'a> {
    /// The process's code.
    pub code: &'a Code,
    /// The stack.
    pub stack: &'a Frozen,
    /// Leaf first.
    pub anchors: &'a [Anchor],
    /// The runtime, if it generates code.
    pub generated: Option<&'a dyn GeneratedCode>,
}

impl Walker<'_> {
    /// Puts the frames in `frames`, root first. Whatever could not be walked is a gap among them.
    /// The walk ends early at the frame that holds the address `last`.
    pub fn walk(
        &self,
        registers: Registers,
        last: Option<Address>,
        frames: &mut Vec<MachineFrame>,
    ) {
        frames.clear();
        let mut cursor = Cursor { registers, is_calling: false };
        let mut follows_gap = false;
        loop {
            let (sp, location) = (cursor.registers.sp(), self.code.location(cursor.address()));
            let step = match frames.len() {
                MAX_FRAMES.. => Step::Failed(UnwindError::TooDeep),
                _ => self.step(&cursor, location.as_deref()),
            };
            let (caller, gap) = match step {
                Step::Caller(caller) => (Some(caller), None),
                Step::Root => (None, None),
                Step::Failed(error) => self.get_past(&cursor, location.as_deref(), error),
            };
            let span = sp..caller.map_or(sp, |caller| caller.registers.sp());
            let is_last = last.is_some_and(|last| span.contains(&last));
            let returns_to = (cursor.is_calling && !follows_gap).then(|| cursor.registers.pc());
            let generated = || {
                let is_known =
                    gap.is_none() || self.generated.is_some_and(|code| code.knows(&cursor));
                is_known.then(|| Place::Generated {
                    pc: cursor.registers.pc(),
                    is_calling: cursor.is_calling,
                })
            };
            let place = location.map(Place::Compiled).or_else(generated);
            let gap =
                gap.map(|reason| if place.is_some() { reason } else { UnwindError::UnknownCode });
            frames.extend(place.map(|place| MachineFrame { place, returns_to, span }));
            if let Some(reason) = gap {
                self.log_gap(&cursor, reason);
                frames.push(MachineFrame {
                    place: Place::Gap(reason),
                    returns_to: None,
                    span: sp..sp,
                });
            }
            follows_gap = gap.is_some();
            match caller {
                Some(caller) if !is_last && frames.len() <= MAX_FRAMES => cursor = caller,
                _ => break,
            }
        }
        frames.reverse();
    }

    fn log_gap(&self, cursor: &Cursor, reason: UnwindError) {
        let (pc, sp) = (cursor.address(), cursor.registers.sp());
        let object = self.code.object_at(pc);
        let file = object.map(|object| object.binary.module.path.as_str());
        let offset = object.map(|object| tracing::field::display(Address(pc.above(object.base))));
        tracing::debug!(%pc, %sp, file, offset, "gap [{}]: {reason}", reason.label());
    }

    fn step(&self, cursor: &Cursor, location: Option<&Location>) -> Step {
        match location {
            Some(Location { rule: Some(rule), function, .. }) => {
                match rule::apply(rule, cursor, None, self.stack, self.code) {
                    Step::Caller(caller)
                        if link_register::is_coroutine_start(&caller, *function) =>
                    {
                        Step::Root
                    }
                    step => step,
                }
            }
            Some(location) if location.is_entry_code() => Step::Root,
            Some(_) => Step::Failed(UnwindError::NoFde),
            None => match self.generated {
                Some(generated) if self.code.is_code(cursor.address()) => {
                    match generated.caller(self, cursor) {
                        Some(caller) => Step::Caller(caller),
                        None if generated.knows(cursor) => {
                            Step::Failed(UnwindError::GeneratedFrame)
                        }
                        None => Step::Failed(UnwindError::NoFde),
                    }
                }
                _ => Step::Failed(UnwindError::NoFde),
            },
        }
    }

    /// Where to go on from, and the gap that this leaves.
    fn get_past(
        &self,
        cursor: &Cursor,
        location: Option<&Location>,
        error: UnwindError,
    ) -> (Option<Cursor>, Option<UnwindError>) {
        if matches!(error, UnwindError::NoFde | UnwindError::UnknownRegister)
            && let Some(location) = location
            && let Some(found) = self.scan(cursor, location)
        {
            return (Some(found.caller), (!found.is_exact).then_some(error));
        }
        let anchor = self.anchor_above(cursor.registers.sp());
        (
            anchor.map(|anchor| Cursor::caller(anchor.pc + 1, anchor.sp, Some(anchor.fp.0))),
            Some(error),
        )
    }

    /// The return address that is saved in this slot of the stack.
    pub fn return_address_at(&self, slot: Address) -> Option<Address> {
        Some(self.code.unsigned(self.stack.pointer(slot)?))
    }

    /// The first anchor rootward of a frame with this stack pointer.
    pub fn anchor_above(&self, sp: Address) -> Option<&Anchor> {
        self.anchors.get(self.anchors.partition_point(|anchor| anchor.sp <= sp))
    }

    /// Whether a walk from `cursor` lands exactly on `anchor` within `max_frames` frames.
    pub fn reaches(&self, mut cursor: Cursor, anchor: &Anchor, max_frames: usize) -> bool {
        for _ in 0..max_frames {
            if !self.code.is_code(cursor.address()) {
                return false;
            }
            let Some(location) = self.code.location(cursor.address()) else { return false };
            if cursor.registers.sp() >= anchor.sp {
                return self.is_at(&cursor, &location, anchor);
            }
            let Step::Caller(caller) = self.step(&cursor, Some(&location)) else { return false };
            cursor = caller;
        }
        false
    }

    fn is_at(&self, cursor: &Cursor, location: &Location, anchor: &Anchor) -> bool {
        cursor.registers.sp() == anchor.sp
            && self
                .code
                .location(anchor.pc)
                .is_some_and(|anchor| anchor.function == location.function)
    }
}
