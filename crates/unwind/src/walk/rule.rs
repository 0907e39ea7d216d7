//! Applying an unwind rule.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Value};
use stackbraid_arch::Register;
use stackbraid_snapshot::{Address, Frozen, Registers};

use super::cursor::{Cursor, Step, UnwindError};
use crate::Code;
use crate::cfi::{Cfa, Rule, Saved};

const MAX_OPERATIONS: u32 = 100;

/// Steps to the caller. `cfa` stands in for a frame address that can't be computed.
pub(super) fn apply(
    rule: &Rule,
    cursor: &Cursor,
    cfa: Option<Address>,
    stack: &Frozen,
    code: &Code,
) -> Step {
    let registers = &cursor.registers;
    let Some(return_address) = rule.return_address() else { return Step::Root };
    let cfa = cfa.or_else(|| match &rule.cfa {
        Cfa::Register(register, offset) => Some(Address(registers.get(*register)?).offset(*offset)),
        Cfa::Expression(expression) => evaluate(expression, None, registers, stack),
    });
    let Some(cfa) = cfa else { return Step::Failed(UnwindError::UnknownRegister) };

    let mut caller = registers.preserved();
    caller.set(Register::SP, Some(cfa.0));
    for (register, place) in &rule.saved {
        let value = match place {
            Saved::AtCfa(offset) => stack.word(cfa.offset(*offset)),
            Saved::IsCfa(offset) => Some(cfa.offset(*offset).0),
            Saved::In(other) => registers.get(*other),
            Saved::At(expression) => {
                evaluate(expression, Some(cfa), registers, stack).and_then(|at| stack.word(at))
            }
            Saved::Is(expression) => {
                evaluate(expression, Some(cfa), registers, stack).map(|value| value.0)
            }
            Saved::Nowhere => None,
        };
        let unsigned = |value| code.unsigned(Address(value)).0;
        caller.set(*register, if *register == Register::PC { value.map(unsigned) } else { value });
    }
    // A signal may have interrupted another stack; `vfork` holds its return address in a register.
    let advanced = rule.is_signal_frame || caller.sp() > registers.sp() || !cursor.is_calling;
    match (caller.get(Register::PC), return_address) {
        (None, Saved::In(_)) => Step::Failed(UnwindError::UnknownRegister),
        (None, _) => Step::Failed(UnwindError::NotCopied),
        // A coroutine's stack begins with a null return address.
        (Some(0), _) if !rule.is_signal_frame => Step::Root,
        _ if advanced => {
            Step::Caller(Cursor { registers: caller, is_calling: !rule.is_signal_frame })
        }
        _ => Step::Failed(UnwindError::DidNotAdvance),
    }
}

fn evaluate(
    bytes: &[u8],
    cfa: Option<Address>,
    registers: &Registers,
    stack: &Frozen,
) -> Option<Address> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation =
        gimli::Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa.0);
    }
    let mut state = evaluation.evaluate().ok()?;
    loop {
        state = match state {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => evaluation
                .resume_with_register(Value::Generic(registers.get(Register(register.0))?)),
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack.word(Address(address))?))
            }
            _ => return None,
        }
        .ok()?;
    }
    match evaluation.as_result().first()?.location {
        gimli::Location::Address { address } => Some(Address(address)),
        _ => None,
    }
}
