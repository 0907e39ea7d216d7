//! Code is decoded once, a block at a time. A block goes on past conditional jumps, and its last
//! step leaves it.

use iced_x86::{Instruction, Mnemonic, Register};

use super::processor::Processor;
use super::steps::{Operand, Operation, Place, Step, common_step};
use crate::bits::mask;
use crate::{Address, Fault};

const LONGEST_INSTRUCTION: usize = 15;
const LONGEST_BLOCK: usize = 64;

impl Processor<'_> {
    fn fetch(&mut self, at: Address) -> Result<Instruction, Fault> {
        let mut code = [0; LONGEST_INSTRUCTION];
        // The last instruction of a mapping is followed by bytes that can't be read.
        let fetched = self.overlay.read(at, &mut code);
        let instruction = crate::cpu::decode::decoder(&code, at.0).decode();
        match fetched {
            Err(Fault::Unreadable(end)) if end.above(at) < instruction.len().max(1) as u64 => {
                Err(Fault::Unreadable(end))
            }
            _ => Ok(instruction),
        }
    }

    /// Decodes the block at an address, and returns its first step.
    #[cold]
    pub fn decode_block(&mut self, mut at: Address) -> Result<usize, Fault> {
        let first = self.steps.len();
        self.fetch(at)?;
        for _ in 0..LONGEST_BLOCK {
            let Ok(instruction) = self.fetch(at) else { break };
            at = Address(instruction.next_ip());
            if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64) {
                continue;
            }
            let step = common_step(&instruction).unwrap_or_else(|| {
                self.instructions.push(instruction);
                Step::without_operands(Operation::Other(self.instructions.len() as u32 - 1), at)
            });
            self.steps.push(step);
            if matches!(step.operation, Operation::Jump | Operation::Call | Operation::Return) {
                break;
            }
        }
        self.steps.push(Step::without_operands(Operation::Jump, at));
        Ok(first)
    }

    #[inline(always)]
    fn address_of(&self, place: Place) -> Address {
        let index = self.general[usize::from(place.index)].wrapping_mul(place.scale.into());
        Address(self.general[usize::from(place.base)]) + index + place.displacement
    }

    #[inline(always)]
    fn value(&mut self, operand: Operand, mask: u64) -> Result<u64, Fault> {
        match operand {
            Operand::Register(number) => Ok(self.general[usize::from(number)] & mask),
            Operand::Immediate(value) => Ok(value & mask),
            Operand::Memory(place) => self.overlay.load(self.address_of(place), mask),
        }
    }

    #[inline(always)]
    fn assign(&mut self, operand: Operand, mask: u64, value: u64) -> Result<(), Fault> {
        match operand {
            Operand::Register(number) => {
                let register = &mut self.general[usize::from(number)];
                // Writing 32 bits clears the upper half; writing fewer keeps the rest.
                let kept = if mask < u32::MAX.into() { *register & !mask } else { 0 };
                *register = kept | value & mask;
                Ok(())
            }
            Operand::Memory(place) => self.overlay.store(self.address_of(place), mask, value),
            Operand::Immediate(_) => unreachable!("no instruction writes to an immediate"),
        }
    }

    /// Runs steps until one leaves the block, and returns where to.
    #[inline(always)]
    pub fn run_block(&mut self, mut next: usize) -> Result<Address, Fault> {
        loop {
            let Step { operation, bits, first, second } = self.steps[next];
            let (bits, mask) = (u32::from(bits), mask(bits.into()));
            next += 1;
            let result = match operation {
                Operation::Move => self.value(second, mask)?,
                Operation::ZeroExtend(from) => self.value(second, self::mask(from.into()))?,
                Operation::LoadAddress => match second {
                    Operand::Memory(place) => self.address_of(place).0,
                    _ => unreachable!("`lea` takes an address"),
                },
                Operation::Add => {
                    let (a, b) = (self.value(first, mask)?, self.value(second, mask)?);
                    self.flags.add(a, b, false, bits)
                }
                Operation::Subtract | Operation::Compare => {
                    let (a, b) = (self.value(first, mask)?, self.value(second, mask)?);
                    self.flags.subtract(a, b, false, bits)
                }
                Operation::And | Operation::Test => {
                    let result = self.value(first, mask)? & self.value(second, mask)?;
                    self.flags.logic(result, bits)
                }
                Operation::Or => {
                    let result = self.value(first, mask)? | self.value(second, mask)?;
                    self.flags.logic(result, bits)
                }
                Operation::Xor => {
                    let result = self.value(first, mask)? ^ self.value(second, mask)?;
                    self.flags.logic(result, bits)
                }
                Operation::Pop => self.pop()?,
                Operation::Push => {
                    let value = self.value(first, u64::MAX)?;
                    self.push(value)?;
                    continue;
                }
                Operation::JumpIf(condition) if !self.flags.satisfy(condition) => continue,
                Operation::JumpIf(_) | Operation::Jump => {
                    return self.value(first, u64::MAX).map(Address);
                }
                Operation::Call => {
                    let target = self.value(first, u64::MAX)?;
                    let return_address = self.value(second, u64::MAX)?;
                    return self.push(return_address).map(|()| Address(target));
                }
                Operation::Return => return self.pop().map(Address),
                Operation::Other(index) => {
                    let instruction = self.instructions[index as usize];
                    self.execute(&instruction)?;
                    continue;
                }
            };
            if !matches!(operation, Operation::Compare | Operation::Test) {
                self.assign(first, mask, result)?;
            }
        }
    }

    /// Runs an instruction that does not jump.
    pub fn execute(&mut self, instruction: &Instruction) -> Result<(), Fault> {
        use Mnemonic::*;
        match instruction.mnemonic() {
            Pause | Mfence | Lfence | Sfence | Vzeroupper | Prefetcht0 => {}
            // Shadow stacks are off, and then this changes nothing.
            Rdsspq => {}
            Leave => {
                self.set_register(Register::RSP, self.register(Register::RBP));
                let saved = self.pop()?;
                self.set_register(Register::RBP, saved);
            }
            _ if (0..instruction.op_count()).any(|n| instruction.op_register(n).is_xmm()) => {
                self.execute_vector(instruction)?;
            }
            _ => self.execute_integer(instruction)?,
        }
        Ok(())
    }
}
