//! Decoding calls and jumps.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use crate::{Call, Jump, Outline, PltLayout, Target};

/// The size of every instruction.
pub(super) const SIZE: u64 = 4;
/// The bytes that [`call_ending`] can use: four moves into a register, and a call through it.
pub const LONGEST_CALL_SEQUENCE: u64 = 5 * SIZE;
/// The bytes that [`stub_slot`] can use.
pub const LONGEST_STUB: u64 = 4 * SIZE;

/// What is no instruction has the opcode `Invalid`.
pub(super) fn decode(code: &[u8]) -> Instruction {
    InstDecoder::default().decode(&mut U8Reader::new(code)).unwrap_or_default()
}

/// Each instruction, after its address.
fn listing(code: &[u8], start: u64) -> impl DoubleEndedIterator<Item = (u64, Instruction)> {
    let words = code.chunks_exact(SIZE as usize).enumerate();
    words.map(move |(index, word)| (start.wrapping_add(index as u64 * SIZE), decode(word)))
}

/// How an instruction may change the program counter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    Call,
    Jump,
    JumpIf,
    Return,
}

pub(super) fn flow(instruction: &Instruction) -> Flow {
    use Opcode::*;
    match instruction.opcode {
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call,
        B | BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump,
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::JumpIf,
        RET | RETAA | RETAB => Flow::Return,
        _ => Flow::Next,
    }
}

pub(super) fn target(instruction: &Instruction, at: u64) -> Target {
    let direct = instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(Target::Direct(at.wrapping_add_signed(*distance))),
        _ => None,
    });
    direct.unwrap_or(Target::Indirect)
}

/// The register that a `movz` or a `movk` writes 16 bits of, with those bits in their place.
fn moved_bits(instruction: &Instruction) -> Option<(u16, u64)> {
    match (instruction.opcode, instruction.operands) {
        (
            Opcode::MOVZ | Opcode::MOVK,
            [Operand::Register(_, register), Operand::ImmShift(bits, shift), ..],
        ) => Some((register, u64::from(bits) << shift)),
        _ => None,
    }
}

/// Decodes the function whose `code` lies at `start`.
pub fn outline(code: &[u8], start: u64) -> Outline {
    let inside = |address: u64| address.wrapping_sub(start) < code.len() as u64;
    // A constant is made in two halves, with other instructions between them.
    let (mut outline, mut low_halves) = (Outline::default(), [0; 32]);
    for (at, instruction) in listing(code, start) {
        let (end, target) = (at.wrapping_add(SIZE), target(&instruction, at));
        match flow(&instruction) {
            Flow::Call => outline.calls.push(Call { returns_to: end, target }),
            Flow::Jump | Flow::JumpIf if matches!(target, Target::Direct(to) if inside(to)) => {}
            flow @ (Flow::Jump | Flow::JumpIf) => {
                outline.jumps.push(Jump { at, end, target, conditional: flow == Flow::JumpIf });
            }
            Flow::Next | Flow::Return => {
                let Some((register, bits)) = moved_bits(&instruction) else { continue };
                let low = &mut low_halves[usize::from(register)];
                if instruction.opcode == Opcode::MOVZ {
                    *low = bits;
                }
                let constant = u32::try_from(*low | bits).ok();
                outline.constants.extend(constant.filter(|&constant| constant >= 1 << 24));
            }
        }
    }
    outline
}

/// The call with which `code` ends, for code whose start is unknown.
pub fn call_ending(code: &[u8], end: u64) -> Option<Target> {
    let mut backwards = listing(code, end.wrapping_sub(code.len() as u64)).rev();
    let (at, call) = backwards.next()?;
    if !end.is_multiple_of(SIZE) || flow(&call) != Flow::Call {
        return None;
    }
    // JIT code reaches a distant function through a register that it has just loaded.
    let mut address = 0;
    for (_, instruction) in backwards {
        match (moved_bits(&instruction), call.operands[0]) {
            (Some((into, bits)), Operand::Register(_, through)) if into == through => {
                address |= bits;
            }
            _ => break,
        }
        if instruction.opcode == Opcode::MOVZ {
            return Some(Target::Direct(address));
        }
    }
    Some(target(&call, at))
}

/// The layout of a `.plt` that begins with `code`. A stub that has a landing pad, or that
/// authenticates its target, is longer.
pub fn plt_layout(code: &[u8]) -> PltLayout {
    let header = 8 * SIZE;
    let fourth = decode(code.get((header + 3 * SIZE) as usize..).unwrap_or_default());
    PltLayout { header, entry: if fourth.opcode == Opcode::BR { 4 * SIZE } else { 6 * SIZE } }
}

/// The slot that a PLT stub jumps through, if `code` begins with such a stub.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    const X16: u16 = 16;
    let mut rest = listing(code, address).skip_while(|(_, first)| first.opcode == Opcode::HINT);
    let ((at, page), (_, load)) = (rest.next()?, rest.next()?);
    match (page.opcode, page.operands, load.opcode, load.operands[1]) {
        (
            Opcode::ADRP,
            [Operand::Register(_, X16), Operand::PCOffset(distance), ..],
            Opcode::LDR,
            Operand::RegPreIndex(X16, offset, false),
        ) => Some((at & !0xfff).wrapping_add_signed(distance + i64::from(offset))),
        _ => None,
    }
}
