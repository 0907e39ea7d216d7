//! Crossing a frame that can't be unwound: hand-written assembly, or a function of a sleeping
//! thread that needs a register which the kernel does not show.
//!
//! A stack is full of return addresses from calls that are over. A candidate is believed only if
//! each call from there on leads to the frame after it, and the walk lands on an anchor or the root.

use stackbraid_arch::Register;
use stackbraid_arch::abi::CALLEE_SAVED_COUNT;
use stackbraid_snapshot::{Address, WORD};

use super::link_register::returns_by_link_register;
use super::{Anchor, Cursor, Step, Walker, rule};
use crate::{Callee, Location};

const MAX_WORDS: u64 = 8192;
const MAX_CANDIDATES: usize = 64;
const MAX_CHECKED_FRAMES: usize = 200;

pub(super) struct Found {
    pub caller: Cursor,
    /// No frame can lie between the two.
    pub is_exact: bool,
}

impl Walker<'_> {
    pub(super) fn scan(&self, cursor: &Cursor, stuck_at: &Location) -> Option<Found> {
        let sp = cursor.registers.sp();
        let anchor = self.anchor_above(sp);
        let slots = (0..MAX_WORDS).map(|index| sp + index * WORD);
        let slots = slots.take_while(|&slot| anchor.is_none_or(|anchor| slot < anchor.sp));
        let words = slots.map_while(|slot| Some((slot, self.return_address_at(slot)?)));
        let returns = words.filter(|&(_, word)| self.code.callee(word).is_some());

        let candidates = returns.clone().take(MAX_CANDIDATES);
        if let Some(caller) = self.by_link_register(cursor, stuck_at, candidates).find(|&caller| {
            self.call_leads_to(caller.registers.pc(), stuck_at) && self.holds_up(caller, anchor)
        }) {
            return Some(Found { caller, is_exact: true });
        }

        // The stack can't tell which function a return address in a register leads to.
        let mut skipped_a_frame = stuck_at.rule.as_ref().is_some_and(returns_by_link_register);
        for (slot, return_address) in returns.take(MAX_CANDIDATES) {
            let caller = self.code.location(return_address - 1);
            if caller
                .as_ref()
                .is_some_and(|caller| caller.rule.is_none() && !caller.is_entry_code())
            {
                skipped_a_frame = true;
            } else if (skipped_a_frame || self.call_leads_to(return_address, stuck_at))
                && let Some(found) =
                    self.callers_from(cursor, stuck_at, slot).find(|&c| self.holds_up(c, anchor))
            {
                // A library that has unwind information for the caller merely lacks it for a leaf in
                // assembly. One that has none could hide any number of frames.
                let is_local = caller
                    .zip(stuck_at.object.as_ref())
                    .is_some_and(|(caller, own)| caller.is_in(own));
                let is_exact =
                    stuck_at.rule.is_some() || anchor.is_some() && is_local && !skipped_a_frame;
                return Some(Found { caller: found, is_exact });
            }
        }
        None
    }

    /// What the caller's registers could be, if the return address is in `slot`.
    fn callers_from(
        &self,
        cursor: &Cursor,
        stuck_at: &Location,
        slot: Address,
    ) -> impl Iterator<Item = Cursor> {
        let by_rule = stuck_at.rule.as_ref().and_then(|rule| {
            let cfa = slot.offset(rule.slot_of(Register::PC)?.wrapping_neg());
            match rule::apply(rule, cursor, Some(cfa), self.stack, self.code) {
                Step::Caller(caller) => Some(caller),
                _ => None,
            }
        });
        let pushed =
            (1..=CALLEE_SAVED_COUNT).filter_map(move |index| self.stack.word(slot - index * WORD));
        let frame_pointers = cursor.registers.get(Register::FP).into_iter().chain(pushed);
        let plausible =
            frame_pointers.filter(move |&fp| Address(fp).above(slot) < MAX_WORDS * WORD);
        let pc = self.return_address_at(slot).unwrap_or_default();
        let guessed = [None]
            .into_iter()
            .chain(plausible.map(Some))
            .map(move |fp| self.caller_above(pc, slot + WORD, fp));
        by_rule.into_iter().chain(guessed)
    }

    fn call_leads_to(&self, return_address: Address, callee: &Location) -> bool {
        match self.code.callee(return_address) {
            Some(Callee::Known(called)) if callee.rule.is_none() || callee.function.is_none() => {
                self.code.object_at(called).is_none_or(|object| callee.is_in(object))
            }
            Some(Callee::Known(called)) => self
                .code
                .tail_calls(called, callee)
                .is_none_or(|hidden| hidden.has_path || hidden.has_indirect_jump),
            other => other.is_some(),
        }
    }

    fn holds_up(&self, mut cursor: Cursor, anchor: Option<&Anchor>) -> bool {
        for _ in 0..MAX_CHECKED_FRAMES {
            if !self.code.is_code(cursor.address()) {
                return false;
            }
            let location = self.code.location(cursor.address());
            if let Some(anchor) = anchor.filter(|anchor| cursor.registers.sp() >= anchor.sp) {
                return location.is_some_and(|location| self.is_at(&cursor, &location, anchor));
            }
            match self.step(&cursor, location.as_deref()) {
                Step::Caller(caller) => {
                    // A signal handler's return address follows no call.
                    let returns_to_kernel = || {
                        self.code.is_code(caller.address())
                            && self.code.location(caller.address()).is_some_and(|at| {
                                at.rule.as_ref().is_some_and(|rule| rule.is_signal_frame)
                            })
                    };
                    let fits =
                        |location: &Location| self.call_leads_to(caller.registers.pc(), location);
                    if caller.is_calling
                        && !location.as_deref().is_none_or(fits)
                        && !returns_to_kernel()
                    {
                        return false;
                    }
                    cursor = caller;
                }
                // A null word ends a walk too, but is far too common to prove anything.
                Step::Root => {
                    return anchor.is_none() && location.is_some_and(|root| is_named_root(&root));
                }
                Step::Failed(_) => return false,
            }
        }
        anchor.is_none()
    }
}

/// Whether the code itself says that it has no caller.
fn is_named_root(location: &Location) -> bool {
    location.rule.as_ref().is_none_or(|rule| rule.return_address().is_none())
}
