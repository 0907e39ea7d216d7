//! Code is decoded once, a block at a time. The commonest instructions become [`Step`]s that run
//! without asking the decoder anything, since a walk of a heap takes hundreds of millions.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};

use super::operands::{bits, mask};
use super::{Fault, Interpreter};
use crate::Address;

const LONGEST_INSTRUCTION: usize = 15;
const LONGEST_BLOCK: usize = 64;
/// The register after the real ones, which is always zero.
const NO_REGISTER: u8 = 16;

/// What lies at an address that control has reached.
#[derive(Clone, Copy)]
pub(super) enum Block {
    Trap,
    /// Its first step. It goes on past conditional jumps, and its last step leaves it.
    Steps(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    base: u8,
    index: u8,
    scale: u8,
    displacement: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(u8),
    Immediate(u64),
    Memory(Place),
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Move,
    /// From a source of this many bits.
    ZeroExtend(u8),
    LoadAddress,
    Add,
    Subtract,
    Compare,
    And,
    Test,
    Or,
    Xor,
    Push,
    Pop,
    JumpIf(ConditionCode),
    Jump,
    /// Its second operand is the return address.
    Call,
    Return,
    /// Any other, by its index in [`Interpreter::instructions`].
    Other(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    operation: Operation,
    bits: u8,
    first: Operand,
    second: Operand,
}

fn number(register: Register) -> Option<u8> {
    let is_high = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (register.is_gpr() && !is_high).then(|| register.full_register().number() as u8)
}

fn place(i: &Instruction) -> Option<Place> {
    let part = |register: Register| match register {
        Register::None | Register::RIP => Some(NO_REGISTER),
        _ if register.is_gpr64() => number(register),
        _ => None,
    };
    if matches!(i.memory_segment(), Register::FS | Register::GS) {
        return None;
    }
    Some(Place {
        base: part(i.memory_base())?,
        index: part(i.memory_index())?,
        scale: i.memory_index_scale() as u8,
        // The decoder has added the instruction's address to one that is relative to it.
        displacement: i.memory_displacement64(),
    })
}

fn operand(i: &Instruction, index: u32) -> Option<Operand> {
    match i.op_kind(index) {
        _ if index >= i.op_count() => Some(Operand::Immediate(i.next_ip())),
        OpKind::Register => number(i.op_register(index)).map(Operand::Register),
        OpKind::Memory => place(i).map(Operand::Memory),
        OpKind::NearBranch64 => Some(Operand::Immediate(i.near_branch64())),
        _ => i.try_immediate(index).ok().map(Operand::Immediate),
    }
}

fn common_step(i: &Instruction) -> Option<Step> {
    let moves_a_word = i.stack_pointer_increment().abs() == 8;
    let operation = match i.mnemonic() {
        Mnemonic::Mov => Operation::Move,
        Mnemonic::Movzx => Operation::ZeroExtend(bits(i, 1) as u8),
        Mnemonic::Lea => Operation::LoadAddress,
        Mnemonic::Add => Operation::Add,
        Mnemonic::Sub => Operation::Subtract,
        Mnemonic::Cmp => Operation::Compare,
        Mnemonic::And => Operation::And,
        Mnemonic::Test => Operation::Test,
        Mnemonic::Or => Operation::Or,
        Mnemonic::Xor => Operation::Xor,
        Mnemonic::Push if moves_a_word => Operation::Push,
        Mnemonic::Pop if moves_a_word => Operation::Pop,
        Mnemonic::Ret if i.op_count() == 0 => Operation::Return,
        Mnemonic::Jmp if !i.is_jmp_far_indirect() => Operation::Jump,
        Mnemonic::Call if moves_a_word => Operation::Call,
        _ if i.is_jcc_short_or_near() => Operation::JumpIf(i.condition_code()),
        _ => return None,
    };
    Some(Step { operation, bits: bits(i, 0) as u8, first: operand(i, 0)?, second: operand(i, 1)? })
}

impl Step {
    fn without_operands(operation: Operation, target: Address) -> Self {
        let target = Operand::Immediate(target.0);
        Self { operation, bits: 64, first: target, second: target }
    }
}

impl Interpreter<'_> {
    fn fetch(&mut self, at: Address) -> Result<Instruction, Fault> {
        let mut code = [0; LONGEST_INSTRUCTION];
        // The last instruction of a mapping is followed by bytes that can't be read.
        let fetched = self.peek(at, &mut code);
        let instruction = crate::cpu::decode::decoder(&code, at.0).decode();
        match fetched {
            Err(Fault::Unreadable(end)) if end.above(at) < instruction.len().max(1) as u64 => {
                Err(Fault::Unreadable(end))
            }
            _ => Ok(instruction),
        }
    }

    /// Decodes the block at the program counter, and returns its first step.
    #[cold]
    pub(super) fn decode_block(&mut self) -> Result<usize, Fault> {
        let (first, mut at) = (self.steps.len(), self.pc);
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
        self.blocks.insert(self.pc, Block::Steps(first));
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
            Operand::Memory(place) => self.load_integer(self.address_of(place), mask),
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
    pub(super) fn run_block(&mut self, mut next: usize) -> Result<Address, Fault> {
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
}
