//! Reading and writing an instruction's operands.

use crate::{Address, WORD};
use iced_x86::{Instruction, OpKind, Register};

use super::{Fault, Interpreter, Load, PRIVATE, unknown};

/// The stack pointer's place among the general registers.
const RSP: usize = 4;

/// The low `bits` bits, all set.
pub(super) fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

/// The low `bits` bits of `value`, as a signed number.
pub(super) fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// The width of an integer operand.
pub(super) fn bits(instruction: &Instruction, operand: u32) -> u32 {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    };
    bytes.clamp(1, 8) as u32 * 8
}

/// Where a general register lies in its 64-bit one: index, shift and mask.
fn position(register: Register) -> (usize, u32, u64) {
    let high = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (register.full_register().number(), if high { 8 } else { 0 }, mask(register.size() as u32 * 8))
}

impl Interpreter<'_> {
    pub(super) fn register(&self, register: Register) -> u64 {
        let (index, shift, mask) = position(register);
        self.general[index] >> shift & mask
    }

    pub(super) fn set_register(&mut self, register: Register, value: u64) {
        let (index, shift, mask) = position(register);
        // Writing 32 bits clears the upper half; writing fewer keeps the rest.
        let kept = if register.size() < 4 { self.general[index] & !(mask << shift) } else { 0 };
        self.general[index] = kept | (value & mask) << shift;
    }

    pub(super) fn address(
        &self,
        instruction: &Instruction,
        operand: u32,
    ) -> Result<Address, Fault> {
        let value = |register: Register, _, _| match register {
            Register::FS => Some(self.thread_pointer.0),
            Register::DS | Register::SS | Register::ES | Register::CS => Some(0),
            _ => register.is_gpr().then(|| self.register(register)),
        };
        instruction
            .virtual_address(operand, 0, value)
            .map(Address)
            .ok_or_else(|| unknown(instruction))
    }

    fn load(&mut self, at: Address, size: usize) -> Result<u128, Fault> {
        let mut bytes = [0; 16];
        self.peek(at, &mut bytes[..size])?;
        let value = u128::from_le_bytes(bytes);
        self.note_load(Load { at, size: size as u64, value: value as u64 });
        Ok(value)
    }

    #[inline(always)]
    pub(super) fn load_integer(&mut self, at: Address, mask: u64) -> Result<u64, Fault> {
        let value = self.overlay.load(at, mask)?;
        if self.loads.is_some() {
            self.note_load(Load { at, size: (mask.count_ones() / 8).into(), value });
        }
        Ok(value)
    }

    fn note_load(&mut self, load: Load) {
        if let Some(loads) = &mut self.loads
            && load.at.0 < PRIVATE
        {
            loads.push(load);
        }
    }

    pub(super) fn get_wide(
        &mut self,
        instruction: &Instruction,
        operand: u32,
    ) -> Result<u128, Fault> {
        let (register, size) = (instruction.op_register(operand), instruction.memory_size().size());
        match instruction.op_kind(operand) {
            OpKind::Register if register.is_gpr() => Ok(self.register(register).into()),
            OpKind::Register if register.is_xmm() && register.number() < self.vectors.len() => {
                Ok(self.vectors[register.number()])
            }
            OpKind::Memory if size <= 16 => self.load(self.address(instruction, operand)?, size),
            OpKind::NearBranch64 => Ok(instruction.near_branch64().into()),
            _ => {
                instruction.try_immediate(operand).map(u128::from).map_err(|_| unknown(instruction))
            }
        }
    }

    pub(super) fn set_wide(
        &mut self,
        instruction: &Instruction,
        operand: u32,
        value: u128,
    ) -> Result<(), Fault> {
        let (register, size) = (instruction.op_register(operand), instruction.memory_size().size());
        match instruction.op_kind(operand) {
            OpKind::Register if register.is_gpr() => self.set_register(register, value as u64),
            OpKind::Register if register.is_xmm() && register.number() < self.vectors.len() => {
                self.vectors[register.number()] = value;
            }
            OpKind::Memory if size <= 16 => {
                self.poke(self.address(instruction, operand)?, &value.to_le_bytes()[..size])?;
            }
            _ => return Err(unknown(instruction)),
        }
        Ok(())
    }

    pub(super) fn get(&mut self, instruction: &Instruction, operand: u32) -> Result<u64, Fault> {
        Ok(self.get_wide(instruction, operand)? as u64)
    }

    pub(super) fn set(
        &mut self,
        instruction: &Instruction,
        operand: u32,
        value: u64,
    ) -> Result<(), Fault> {
        self.set_wide(instruction, operand, value.into())
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: u64) -> Result<(), Fault> {
        self.general[RSP] = self.general[RSP].wrapping_sub(WORD);
        self.overlay.store(Address(self.general[RSP]), u64::MAX, value)
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Result<u64, Fault> {
        let sp = Address(self.general[RSP]);
        self.general[RSP] = (sp + WORD).0;
        self.overlay.load(sp, u64::MAX)
    }
}
