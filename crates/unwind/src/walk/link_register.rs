//! Finding a caller on a CPU whose calls leave the return address in a register, as aarch64's do.
//!
//! A function that calls another saves that register beside its caller's frame pointer. The pair is
//! its frame record, which its own frame pointer points at. The record may lie anywhere in the frame.

use stackbraid_arch::Register;
use stackbraid_arch::abi::CALL_PUSHES;
use stackbraid_snapshot::{Address, WORD};

use super::cursor::Step;
use super::{Cursor, Walker};
use crate::cfi::{Cfa, Rule, Saved};
use crate::{Callee, Location};

const HAS_LINK_REGISTER: bool = CALL_PUSHES == 0;

pub(super) fn returns_by_link_register(rule: &Rule) -> bool {
    HAS_LINK_REGISTER && matches!(rule.return_address(), Some(Saved::In(Register::RETURN_ADDRESS)))
}

/// Ruby starts a coroutine by returning to its function, which then seems to have called itself.
pub(super) fn is_coroutine_start(caller: &Cursor, function: Option<Address>) -> bool {
    HAS_LINK_REGISTER
        && Some(caller.registers.pc()) == function
        && caller.registers.get(Register::FP) == Some(0)
}

impl Walker<'_> {
    /// A caller whose frame begins at `lowest` or above. Its frame pointer tells where.
    pub fn caller_above(&self, pc: Address, lowest: Address, fp: Option<u64>) -> Cursor {
        let by_record = || {
            let location = self.code.location(pc - 1)?;
            let rule = location.rule.as_ref()?;
            let Cfa::Register(Register::SP, size) = rule.cfa else { return None };
            Some(Address(fp?).offset(rule.slot_of(Register::FP)?.wrapping_add(size).wrapping_neg()))
        };
        let sp = if HAS_LINK_REGISTER { by_record() } else { None };
        Cursor::caller(pc, sp.map_or(lowest, |sp| sp.max(lowest)), fp)
    }

    /// What may have called a leaf. `saved` are the return addresses on the stack, with their slots.
    pub(super) fn by_link_register(
        &self,
        leaf: &Cursor,
        location: &Location,
        saved: impl Iterator<Item = (Address, Address)>,
    ) -> impl Iterator<Item = Cursor> {
        let without_cfi = match location.rule {
            None if HAS_LINK_REGISTER => self.caller_without_cfi(leaf),
            _ => None,
        };
        let sp = location.rule.as_ref().and_then(|rule| match rule.cfa {
            Cfa::Register(Register::SP, size) if returns_by_link_register(rule) => {
                Some(leaf.registers.sp().offset(size))
            }
            _ => None,
        });
        let of_sleeper = sp.map(|sp| saved.flat_map(move |saved| self.calls_under(saved, sp)));
        without_cfi.into_iter().chain(of_sleeper.into_iter().flatten())
    }

    /// The vDSO has no CFI. Until a function makes a call, the register holds its return address.
    fn caller_without_cfi(&self, leaf: &Cursor) -> Option<Cursor> {
        let pc = self.code.unsigned(Address(leaf.registers.get(Register::RETURN_ADDRESS)?));
        let fp = Address(leaf.registers.get(Register::FP)?);
        let has_own_record = self.return_address_at(fp + WORD) == Some(pc);
        let fp = if has_own_record { self.stack.word(fp) } else { Some(fp.0) };
        self.code.location(pc - 1)?.rule.as_ref()?;
        Some(self.caller_above(pc, leaf.registers.sp(), fp))
    }

    /// The kernel does not show a sleeper's link register. But its caller has saved a return address,
    /// and the call before that address names the caller. These are that function's own calls, each
    /// as a frame with this stack pointer, if its CFI then leads to the same address.
    fn calls_under(&self, (slot, saved): (Address, Address), sp: Address) -> Vec<Cursor> {
        let Some(Callee::Known(called)) = self.code.callee(saved) else { return Vec::new() };
        let Some(object) = self.code.object_at(called) else { return Vec::new() };
        let outlines = object.binary.outlines_of(called.above(object.base));
        let calls = outlines.flat_map(|outline| outline.calls.clone());
        let callers = calls
            .map(|call| Cursor::caller(object.base + call.returns_to, sp, Some((slot - WORD).0)));
        let leads_to_saved = |caller: &Cursor| {
            let step = self.step(caller, self.code.location(caller.address()).as_deref());
            matches!(step, Step::Caller(next) if next.registers.pc() == saved)
        };
        callers.filter(leads_to_saved).collect()
    }
}
