//! The registers, and reading and writing an instruction's operands.

use yaxpeax_arm::armv8::a64::{Instruction, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

use super::flags::Flags;
use crate::bits::{mask, signed};
use crate::overlay::Overlay;
use crate::{Address, Fault};

pub(super) const LR: usize = 30;
/// The number of the stack pointer, and in other operands of a register that is always zero.
const SP: u16 = 31;

/// An instruction that has been decoded.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub at: u64,
    pub unit: Unit,
    pub instruction: Instruction,
}

/// What runs an instruction.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Integer,
    Memory,
    Vector,
    Branch,
}

pub struct Processor<'a> {
    pub overlay: Overlay<'a>,
    pub jumps_left: u64,
    /// x0 to x30, and the stack pointer.
    pub general: [u64; 32],
    pub(super) vectors: [u128; 32],
    pub(super) flags: Flags,
    pub(super) thread_pointer: Address,
    pub(super) steps: Vec<Step>,
}

pub(super) fn unknown(instruction: &Instruction) -> Fault {
    Fault::Unknown(instruction.opcode.to_string())
}

pub(super) fn simd_bits(size: SIMDSizeCode) -> u32 {
    match size {
        SIMDSizeCode::B => 8,
        SIMDSizeCode::H => 16,
        SIMDSizeCode::S => 32,
        SIMDSizeCode::D => 64,
        SIMDSizeCode::Q => 128,
    }
}

/// The width of a register, or of one of its lanes.
#[inline(always)]
pub(super) fn bits(operand: Operand) -> u32 {
    match operand {
        Operand::Register(SizeCode::W, _) | Operand::RegisterOrSP(SizeCode::W, _) => 32,
        Operand::SIMDRegister(size, _)
        | Operand::SIMDRegisterElements(_, _, size)
        | Operand::SIMDRegisterElementsLane(_, _, size, _) => simd_bits(size),
        _ => 64,
    }
}

/// Shifts a value of this width, or extends it and shifts it left.
#[inline(always)]
pub(super) fn shift(value: u64, style: ShiftStyle, amount: u32, bits: u32) -> u64 {
    let (value, amount) = (value & mask(bits), amount % bits);
    let extended = match style {
        ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => value,
        ShiftStyle::LSR => return value >> amount,
        ShiftStyle::ASR => return (signed(value, bits) >> amount) as u64,
        ShiftStyle::ROR => return value >> amount | value.wrapping_shl(bits - amount),
        ShiftStyle::UXTB => value & mask(8),
        ShiftStyle::UXTH => value & mask(16),
        ShiftStyle::UXTW => value & mask(32),
        ShiftStyle::SXTB => signed(value, 8) as u64,
        ShiftStyle::SXTH => signed(value, 16) as u64,
        ShiftStyle::SXTW => signed(value, 32) as u64,
    };
    extended << amount
}

/// The low `bits` bits, all set.
pub(super) fn wide_mask(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

impl<'a> Processor<'a> {
    pub fn new(overlay: Overlay<'a>, thread_pointer: Address) -> Self {
        let (jumps_left, general, vectors, flags, steps) = Default::default();
        Self { overlay, jumps_left, general, vectors, flags, thread_pointer, steps }
    }

    /// Does what a caller with this stack pointer does.
    pub fn enter(&mut self, sp: Address, arguments: &[u64], caller: Address) -> Result<(), Fault> {
        self.general[..arguments.len()].copy_from_slice(arguments);
        (self.general[usize::from(SP)], self.general[LR]) = (sp.0, caller.0);
        Ok(())
    }

    /// Returns from a function that has just been entered, and says where to.
    pub fn leave(&mut self, result: u64) -> Result<Address, Fault> {
        self.general[0] = result;
        Ok(Address(self.general[LR]))
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.general[index]
    }

    pub fn result(&self) -> u64 {
        self.general[0]
    }

    pub fn set_by_dwarf_number(&mut self, value: impl Fn(u16) -> u64) {
        self.general = std::array::from_fn(|number| value(number as u16));
    }

    /// A register, where the last is zero.
    #[inline(always)]
    pub(super) fn register(&self, number: u16) -> u64 {
        if number < SP { self.general[usize::from(number)] } else { 0 }
    }

    /// The value of an integer operand, or of one lane. Any other is 0.
    #[inline(always)]
    pub(super) fn get(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Register(_, number) => self.register(number) & mask(bits(operand)),
            Operand::RegisterOrSP(_, number) => {
                self.general[usize::from(number)] & mask(bits(operand))
            }
            Operand::Immediate(value) => value.into(),
            Operand::Imm64(value) => value,
            Operand::Imm16(value) => value.into(),
            Operand::ImmShift(value, amount) => u64::from(value) << amount,
            Operand::ImmShiftMSL(value, amount) => !(!u64::from(value) << amount),
            Operand::RegShift(style, amount, size, number) => {
                let width = if size == SizeCode::W { 32 } else { 64 };
                shift(self.register(number), style, amount.into(), width)
            }
            Operand::SIMDRegister(..) | Operand::SIMDRegisterElementsLane(..) => {
                self.get_wide(operand) as u64
            }
            _ => 0,
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, operand: Operand, value: u64) {
        match operand {
            Operand::Register(_, SP) => {}
            Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => {
                self.general[usize::from(number)] = value & mask(bits(operand));
            }
            _ => self.set_wide(operand, value.into()),
        }
    }

    /// The value of a vector register, or of the part of it that an operand names.
    pub(super) fn get_wide(&self, operand: Operand) -> u128 {
        match operand {
            Operand::SIMDRegister(size, number)
            | Operand::SIMDRegisterElements(size, number, _) => {
                self.vectors[usize::from(number)] & wide_mask(simd_bits(size))
            }
            Operand::SIMDRegisterElementsLane(_, number, size, lane) => {
                let bits = simd_bits(size);
                self.vectors[usize::from(number)].wrapping_shr(u32::from(lane) * bits)
                    & wide_mask(bits)
            }
            _ => 0,
        }
    }

    /// Writing one lane keeps the others. Any other write clears the rest of the register.
    pub(super) fn set_wide(&mut self, operand: Operand, value: u128) {
        match operand {
            Operand::SIMDRegister(size, number)
            | Operand::SIMDRegisterElements(size, number, _) => {
                self.vectors[usize::from(number)] = value & wide_mask(simd_bits(size));
            }
            Operand::SIMDRegisterElementsLane(_, number, size, lane) => {
                let (vector, bits) = (&mut self.vectors[usize::from(number)], simd_bits(size));
                let place = |value: u128| value.wrapping_shl(u32::from(lane) * bits);
                *vector = *vector & !place(wide_mask(bits)) | place(value & wide_mask(bits));
            }
            _ => {}
        }
    }

    /// Whether an operand is a condition that holds.
    pub(super) fn holds(&self, operand: Operand) -> bool {
        matches!(operand, Operand::ConditionCode(condition) if self.flags.satisfy(condition))
    }
}
