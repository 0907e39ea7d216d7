//! The registers, and reading and writing an instruction's operands.

use iced_x86::{Instruction, OpKind, Register};

use super::flags::Flags;
use super::steps::Step;
use crate::bits::mask;
use crate::overlay::Overlay;
use crate::{Address, Fault, WORD};

/// The stack pointer's place among the general registers.
const RSP: usize = 4;
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];

pub struct Processor<'a> {
    pub overlay: Overlay<'a>,
    pub jumps_left: u64,
    /// The sixteen registers, and one that is always zero.
    pub general: [u64; 17],
    vectors: [u128; 16],
    pub(super) flags: Flags,
    thread_pointer: Address,
    pub(super) steps: Vec<Step>,
    pub(super) instructions: Vec<Instruction>,
}

pub(super) fn unknown(instruction: &Instruction) -> Fault {
    Fault::Unknown(format!("{:?}", instruction.mnemonic()).to_lowercase())
}

/// Where a general register lies in its 64-bit one: index, shift and mask.
fn position(register: Register) -> (usize, u32, u64) {
    let high = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (register.full_register().number(), if high { 8 } else { 0 }, mask(register.size() as u32 * 8))
}

impl<'a> Processor<'a> {
    pub fn new(overlay: Overlay<'a>, thread_pointer: Address) -> Self {
        let (jumps_left, general, vectors, flags, steps, instructions) = Default::default();
        Self { overlay, jumps_left, general, vectors, flags, thread_pointer, steps, instructions }
    }

    /// Does what a caller with this stack pointer does.
    pub fn enter(&mut self, sp: Address, arguments: &[u64], caller: Address) -> Result<(), Fault> {
        for (&register, &value) in ARGUMENTS.iter().zip(arguments) {
            self.set_register(register, value);
        }
        self.general[RSP] = sp.0;
        self.push(caller.0)
    }

    /// Returns from a function that has just been entered, and says where to.
    pub fn leave(&mut self, result: u64) -> Result<Address, Fault> {
        self.set_register(Register::RAX, result);
        self.pop().map(Address)
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.register(ARGUMENTS[index])
    }

    pub fn result(&self) -> u64 {
        self.register(Register::RAX)
    }

    pub fn set_by_dwarf_number(&mut self, value: impl Fn(u16) -> u64) {
        for (number, register) in self.general[..16].iter_mut().enumerate() {
            *register = value(crate::Register::encoded_as(number).0);
        }
    }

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
            OpKind::Memory if size <= 16 => {
                self.overlay.load_wide(self.address(instruction, operand)?, size)
            }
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
                self.overlay
                    .write(self.address(instruction, operand)?, &value.to_le_bytes()[..size])?;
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
