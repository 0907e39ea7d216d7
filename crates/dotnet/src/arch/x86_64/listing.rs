//! The calls and jumps in managed code, and in the stubs between methods.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use stackbraid_snapshot::Address;

use super::unwind::is_tail_jump;

pub const LONGEST_STUB: usize = 64;
/// Following a call takes dozens of reads, so a function's further calls count as computed.
pub const MAX_FOLLOWED: usize = 4000;

/// Where a call or jump leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Direct(Address),
    /// To what this cell holds.
    Cell(Address),
    /// That depends on an object or a variable.
    Computed,
}

/// A call, or a jump out of the function.
#[derive(Debug, Clone, Copy)]
pub struct Transfer {
    /// The address after the instruction.
    pub end: Address,
    pub is_jump: bool,
    pub target: Operand,
    /// It has the form of a P/Invoke.
    pub is_through_register: bool,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// In order of address.
    pub transfers: Vec<Transfer>,
    /// The jumps within the function: where from, and where to.
    branches: Vec<(Address, Address)>,
    has_switch: bool,
}

/// What the registers are known to hold. Code reaches a distant address through one.
struct Constants([Operand; 16]);

impl Constants {
    const NONE: Self = Self([Operand::Computed; 16]);

    fn of(&self, register: Register) -> Operand {
        if register.is_gpr() {
            self.0[register.full_register().number()]
        } else {
            Operand::Computed
        }
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Operand {
        match instruction.op_kind(index) {
            OpKind::NearBranch64 => Operand::Direct(Address(instruction.near_branch64())),
            OpKind::Immediate64 => Operand::Direct(Address(instruction.immediate64())),
            OpKind::Register => self.of(instruction.op_register(index)),
            OpKind::Memory if instruction.is_ip_rel_memory_operand() => {
                Operand::Cell(Address(instruction.ip_rel_memory_address()))
            }
            OpKind::Memory => {
                match (self.of(instruction.memory_base()), instruction.memory_index()) {
                    (Operand::Direct(base), Register::None) => {
                        Operand::Cell(base + instruction.memory_displacement64())
                    }
                    _ => Operand::Computed,
                }
            }
            _ => Operand::Computed,
        }
    }

    fn execute(&mut self, instruction: &Instruction) {
        let value = match (instruction.mnemonic(), self.operand(instruction, 1)) {
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push, _) => return,
            (Mnemonic::Lea, Operand::Cell(address)) => Operand::Direct(address),
            (Mnemonic::Mov, value) => value,
            _ => Operand::Computed,
        };
        let written = instruction.op0_register();
        if written.is_gpr() {
            self.0[written.full_register().number()] = value;
        }
    }
}

fn decode(code: &[u8], start: Address) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, code, start.0, DecoderOptions::NONE).into_iter()
}

impl Listing {
    pub fn of(code: &[u8], function: &Range<Address>) -> Self {
        let (mut listing, mut constants) = (Self::default(), Constants::NONE);
        for instruction in decode(code, function.start) {
            if instruction.flow_control() == FlowControl::Next {
                constants.execute(&instruction);
                continue;
            }
            let (at, target) = (Address(instruction.ip()), constants.operand(&instruction, 0));
            let is_jump = instruction.mnemonic() == Mnemonic::Jmp;
            let bytes = &code[at.above(function.start) as usize..];
            if instruction.mnemonic() == Mnemonic::Call
                || is_jump && is_tail_jump(&instruction, bytes, function)
            {
                let is_through_register = instruction.op0_kind() == OpKind::Register;
                let end = Address(instruction.next_ip());
                let is_followed = listing.transfers.len() < MAX_FOLLOWED;
                let target = if is_followed { target } else { Operand::Computed };
                listing.transfers.push(Transfer { end, is_jump, target, is_through_register });
            } else if let Operand::Direct(to) = target {
                listing.branches.push((at, to));
            } else {
                listing.has_switch |= is_jump;
            }
            constants = Constants::NONE;
        }
        listing
    }

    /// Whether the only way to the second transfer leads through the first.
    pub fn always_precedes(&self, first: &Transfer, second: &Transfer) -> bool {
        let between = first.end..second.end;
        let enters =
            |(from, to): &(Address, Address)| between.contains(to) && !between.contains(from);
        !first.is_jump && !self.has_switch && !self.branches.iter().any(enters)
    }
}

/// How a stub goes on.
pub struct StubExit {
    pub target: Operand,
    /// What it hands the runtime, which for a method with no code yet is its `MethodDesc`.
    pub argument: Operand,
}

/// Follows a stub to its first jump that is always taken.
pub fn leave_stub(code: &[u8], start: Address) -> Option<StubExit> {
    let mut constants = Constants::NONE;
    for instruction in decode(code, start) {
        let target = match (instruction.mnemonic(), instruction.flow_control()) {
            (Mnemonic::Jmp, _) => constants.operand(&instruction, 0),
            // It chooses by the receiver's type.
            (Mnemonic::Cmp, _) => Operand::Computed,
            // A stub that counts calls branches away once.
            (_, FlowControl::Next | FlowControl::ConditionalBranch) => {
                constants.execute(&instruction);
                continue;
            }
            _ => return None,
        };
        return Some(StubExit { target, argument: constants.of(Register::R10) });
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_function_with_endless_calls_only_the_first_are_followed() {
        let code = [0xe8, 0, 0, 0, 0].repeat(100_000); // call $+5
        let calls = Listing::of(&code, &(Address(0x1000)..Address(0x1000 + 500_000))).transfers;
        let followed = calls.iter().filter(|call| call.target == Operand::Direct(call.end));
        assert_eq!((calls.len(), followed.count()), (100_000, 4000));
    }
}
