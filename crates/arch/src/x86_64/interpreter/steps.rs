//! The commonest instructions become [`Step`]s that run without asking the decoder anything, since a
//! walk of a heap takes hundreds of millions.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};

use crate::Address;
use crate::cpu::decode::decoder;

/// The register after the real ones, which is always zero.
const NO_REGISTER: u8 = 16;

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    pub displacement: u64,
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
    /// Any other, by its index in those that the processor keeps.
    Other(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub operation: Operation,
    pub bits: u8,
    pub first: Operand,
    pub second: Operand,
}

/// The width of an integer operand.
pub(super) fn bits(instruction: &Instruction, operand: u32) -> u32 {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    };
    bytes.clamp(1, 8) as u32 * 8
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

pub(super) fn common_step(i: &Instruction) -> Option<Step> {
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
    pub fn without_operands(operation: Operation, target: Address) -> Self {
        let target = Operand::Immediate(target.0);
        Self { operation, bits: 64, first: target, second: target }
    }
}

/// The last instruction of `code`, if it writes to memory and changes no general register.
pub fn store_ending(code: &[u8], start: u64) -> Option<Instruction> {
    let last = decoder(code, start).into_iter().last()?;
    let changes_register =
        matches!(last.mnemonic(), Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Cmpxchg);
    (last.op0_kind() == OpKind::Memory && !last.op1_register().is_xmm() && !changes_register)
        .then_some(last)
}
