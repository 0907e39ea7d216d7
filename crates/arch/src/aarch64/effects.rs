//! Decoding what instructions do to the stack.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand, SizeCode};

use super::decode::{Flow, SIZE, decode, flow, target};
use crate::{Effect, Register, Target};

const RETURN: [Effect; 2] =
    [Effect::Add(Register::PC, Register::RETURN_ADDRESS, 0), Effect::Return];
/// Where it does not mean the stack pointer, this number means zero.
const ZERO: u16 = 31;

fn whole(operand: Operand) -> Option<Register> {
    match operand {
        Operand::Register(SizeCode::X, number @ ..ZERO)
        | Operand::RegisterOrSP(SizeCode::X, number) => Some(Register(number)),
        _ => None,
    }
}

/// The length and the effects of the instruction with which `code` begins.
pub fn effects(code: &[u8], address: u64) -> Option<(u64, Vec<Effect>)> {
    let instruction = decode(code.get(..SIZE as usize)?);
    let effects = match (flow(&instruction), target(&instruction, address)) {
        (Flow::Call, target) => vec![Effect::Call(target)],
        (Flow::Return, _) => RETURN.into(),
        (Flow::JumpIf, Target::Direct(to)) => vec![Effect::Branch(to)],
        (Flow::Jump, Target::Direct(to)) => vec![Effect::Branch(to), Effect::End],
        // PLT stubs and tail calls jump through x16 or x17.
        (Flow::Jump | Flow::JumpIf, _) => match whole(instruction.operands[0]) {
            Some(Register(16 | 17)) => RETURN.into(),
            _ => vec![Effect::Switch],
        },
        _ if matches!(instruction.opcode, Opcode::BRK | Opcode::UDF | Opcode::Invalid) => {
            vec![Effect::End]
        }
        (Flow::Next, _) => transfers(&instruction)
            .or_else(|| Some(vec![sum(&instruction)?]))
            .unwrap_or_else(|| change(instruction.operands[0]).into_iter().collect()),
    };
    Some((SIZE, effects))
}

fn change(operand: Operand) -> Option<Effect> {
    match operand {
        Operand::Register(_, number @ ..ZERO) | Operand::RegisterOrSP(_, number) => {
            Some(Effect::Change(Register(number)))
        }
        _ => None,
    }
}

fn sum(instruction: &Instruction) -> Option<Effect> {
    let [to, from, amount, _] = instruction.operands;
    let amount = match amount {
        Operand::Immediate(amount) => i64::from(amount),
        Operand::ImmShift(amount, shift) => i64::from(amount) << shift,
        _ => return None,
    };
    match instruction.opcode {
        Opcode::ADD => Some(Effect::Add(whole(to)?, whole(from)?, amount)),
        Opcode::SUB => Some(Effect::Add(whole(to)?, whole(from)?, -amount)),
        _ => None,
    }
}

/// A load or a store at a fixed distance from a register, which it may move.
fn transfers(instruction: &Instruction) -> Option<Vec<Effect>> {
    use Opcode::*;
    let place = |(count, operand): (usize, &Operand)| match *operand {
        Operand::RegPreIndex(base, by, moves) => {
            Some((count, base, by, if moves { by } else { 0 }))
        }
        Operand::RegPostIndex(base, by) => Some((count, base, 0, by)),
        _ => None,
    };
    let (count, base, first, moved) = instruction.operands.iter().enumerate().find_map(place)?;
    let (base, offsets) = (Register(base), (i64::from(first)..).step_by(8));
    let each =
        instruction.operands[..count].iter().zip(offsets).filter_map(|(&operand, offset)| {
            match (instruction.opcode, whole(operand)) {
                (LDR | LDUR | LDP, Some(register)) => Some(Effect::Load(register, base, offset)),
                (STR | STUR | STP, Some(register)) => Some(Effect::Store(register, base, offset)),
                (STR | STUR | STP | STRB | STURB | STRH | STURH, _) => None,
                _ => change(operand),
            }
        });
    Some(each.chain((moved != 0).then_some(Effect::Add(base, base, moved.into()))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_made_and_taken_down() {
        use Effect::*;
        let (fp, lr, sp) = (Register(29), Register(30), Register(31));
        let cases: [(u32, &[Effect]); 8] = [
            // stp x29, x30, [sp, #-32]!
            (0xa9be_7bfd, &[Store(fp, sp, -32), Store(lr, sp, -24), Add(sp, sp, -32)]),
            // mov x29, sp
            (0x9100_03fd, &[Add(fp, sp, 0)]),
            // sub sp, sp, #1, lsl #12
            (0xd140_07ff, &[Add(sp, sp, -4096)]),
            // ldr x19, [sp, #16]
            (0xf940_0bf3, &[Load(Register(19), sp, 16)]),
            // cmp x0, #1
            (0xf100_041f, &[]),
            // mov w19, #1
            (0x5280_0033, &[Change(Register(19))]),
            // ldp d8, d9, [sp], #16
            (0x6cc1_27e8, &[Add(sp, sp, 16)]),
            // ldp x29, x30, [sp], #32
            (0xa8c2_7bfd, &[Load(fp, sp, 0), Load(lr, sp, 8), Add(sp, sp, 32)]),
        ];
        for (word, expected) in cases {
            assert_eq!(effects(&word.to_le_bytes(), 0).unwrap().1, expected, "{word:x}");
        }
    }
}
