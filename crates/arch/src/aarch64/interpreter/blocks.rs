//! Code is decoded once, a block at a time. A block goes on past conditional jumps, and its last
//! step leaves it.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand};

use super::super::decode::{Flow, SIZE, decode, flow, target};
use super::memory::{access_of, is_place};
use super::processor::{LR, Processor, Step, Unit};
use crate::{Address, Fault, Target};

const LONGEST_BLOCK: usize = 64;

fn is_vector(operand: &Operand) -> bool {
    use Operand::*;
    matches!(operand, SIMDRegister(..) | SIMDRegisterElements(..) | SIMDRegisterElementsLane(..))
}

/// `None` for an instruction that changes nothing here.
fn unit_of(instruction: &Instruction) -> Option<Unit> {
    use Opcode::*;
    Some(match instruction.opcode {
        HINT | PRFM | PRFUM | DMB(_) | DSB(_) | ISB | CLREX | XPACLRI | XPACI => return None,
        PACIASP | PACIBSP | PACIAZ | PACIBZ | PACIA1716 | PACIB1716 => return None,
        AUTIASP | AUTIBSP | AUTIAZ | AUTIBZ | AUTIA1716 | AUTIB1716 => return None,
        _ if flow(instruction) != Flow::Next => Unit::Branch,
        opcode if access_of(opcode).is_some() => Unit::Memory,
        _ if instruction.operands.iter().any(is_place) => Unit::Memory,
        _ if instruction.operands.iter().any(is_vector) => Unit::Vector,
        _ => Unit::Integer,
    })
}

impl Processor<'_> {
    fn fetch(&mut self, at: Address) -> Result<Instruction, Fault> {
        let mut code = [0; SIZE as usize];
        self.overlay.read(at, &mut code).map(|()| decode(&code))
    }

    /// Decodes the block at an address, and returns its first step.
    #[cold]
    pub fn decode_block(&mut self, mut at: Address) -> Result<usize, Fault> {
        let first = self.steps.len();
        self.fetch(at)?;
        for _ in 0..LONGEST_BLOCK {
            let Ok(instruction) = self.fetch(at) else { break };
            let step = unit_of(&instruction).map(|unit| Step { at: at.0, unit, instruction });
            self.steps.extend(step);
            at = at + SIZE;
            if matches!(flow(&instruction), Flow::Jump | Flow::Call | Flow::Return) {
                break;
            }
        }
        let mut onwards = Instruction { opcode: Opcode::B, ..Instruction::default() };
        onwards.operands[0] = Operand::PCOffset(0);
        self.steps.push(Step { at: at.0, unit: Unit::Branch, instruction: onwards });
        Ok(first)
    }

    /// Runs steps until one leaves the block, and returns where to.
    #[inline(always)]
    pub fn run_block(&mut self, mut next: usize) -> Result<Address, Fault> {
        loop {
            let Step { at, unit, instruction } = self.steps[next];
            next += 1;
            match unit {
                Unit::Integer => self.execute_integer(&instruction, at)?,
                Unit::Memory => self.access_memory(&instruction, at)?,
                Unit::Vector => self.execute_vector(&instruction)?,
                Unit::Branch => {
                    if let Some(to) = self.branch(&instruction, at) {
                        return Ok(Address(to));
                    }
                }
            }
        }
    }

    /// Runs an instruction that [`store_ending`](super::store_ending) has given.
    pub fn execute(&mut self, store: &Instruction) -> Result<(), Fault> {
        self.access_memory(store, 0)
    }

    /// Where a branch leads, if it is taken.
    #[inline(always)]
    fn branch(&mut self, instruction: &Instruction, at: u64) -> Option<u64> {
        let [first, second, ..] = instruction.operands;
        let is_taken = match instruction.opcode {
            Opcode::Bcc(condition) | Opcode::BCcc(condition) => self.flags.satisfy(condition),
            Opcode::CBZ => self.get(first) == 0,
            Opcode::CBNZ => self.get(first) != 0,
            Opcode::TBZ => self.get(first) >> self.get(second) & 1 == 0,
            Opcode::TBNZ => self.get(first) >> self.get(second) & 1 == 1,
            Opcode::RETAA | Opcode::RETAB => return Some(self.general[LR]),
            _ => true,
        };
        if !is_taken {
            return None;
        }
        let to = match target(instruction, at) {
            Target::Direct(to) => to,
            _ => self.get(first),
        };
        if flow(instruction) == Flow::Call {
            self.general[LR] = at.wrapping_add(SIZE);
        }
        Some(to)
    }
}
