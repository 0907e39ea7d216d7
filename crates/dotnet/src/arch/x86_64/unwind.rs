//! Unwinding managed code, which has Windows' `UNWIND_INFO` on Linux too.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use stackbraid_arch::Register;
use stackbraid_snapshot::{Address, Frozen, Registers, WORD};
use stackbraid_unwind::Cursor;

use crate::format::Reader;

pub const LONGEST_UNWIND_INFO: usize = 4 + 2 * 255;
pub const LONGEST_EPILOGUE: usize = 32;
/// A stub has no frame, but may have pushed this many words.
pub const STUB_PUSHES: u64 = 3;

/// How to get from one instruction's frame to its caller's.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    /// The offsets count from this register's value.
    base: Register,
    return_address: i64,
    saved: Vec<(Register, i64)>,
}

impl Rule {
    const FRAMELESS: Self = Self { base: Register::SP, return_address: 0, saved: Vec::new() };

    fn pop(&mut self, number: usize) {
        self.saved.push((Register::encoded_as(number), self.return_address));
        self.return_address += WORD as i64;
    }

    /// The rule once `executed` bytes of a function have run.
    pub fn from_unwind_info(info: &[u8], executed: u64) -> Option<Self> {
        const VERSION: u8 = 1;
        const IS_CHAINED: u8 = 0x20;
        let (&[version, _, count, frame], codes) = info.split_first_chunk()?;
        if version & (7 | IS_CHAINED) != VERSION {
            return None;
        }
        let (mut codes, mut rule) = (Reader(codes.get(..2 * usize::from(count))?), Self::FRAMELESS);
        // The codes undo the prologue, from its end.
        while let Some(&[end, code]) = codes.take(2) {
            let (operation, detail) = (code & 15, usize::from(code >> 4));
            let operand = i64::from(match (operation, detail) {
                (1, 0) | (4 | 8, _) => codes.number(2)? * 8,
                (1 | 5 | 9 | 11, _) => codes.u32()?,
                (0 | 2 | 3, _) => 0,
                _ => return None,
            });
            match operation {
                _ if u64::from(end) > executed => {}
                0 => rule.pop(detail),
                1 => rule.return_address += operand,
                2 => rule.return_address += 8 * (detail as i64 + 1),
                3 | 11 => {
                    let above = if operation == 3 { i64::from(frame >> 4) } else { operand };
                    let base = Register::encoded_as(usize::from(frame & 15));
                    rule = Self { base, return_address: -16 * above, ..Self::FRAMELESS };
                }
                4 | 5 => rule.saved.push((Register::encoded_as(detail), operand)),
                _ => {}
            }
        }
        Some(rule)
    }

    /// The rule for `code` at `pc`, if only pops are left before it leaves `function`. Unwind
    /// information does not describe epilogues.
    pub fn in_epilogue(code: &[u8], pc: Address, function: &Range<Address>) -> Option<Self> {
        let mut rule = Self::FRAMELESS;
        for instruction in Decoder::with_ip(64, code, pc.0, DecoderOptions::NONE) {
            let leaves = match instruction.mnemonic() {
                Mnemonic::Pop if instruction.op0_register().is_gpr64() => {
                    rule.pop(instruction.op0_register().number());
                    continue;
                }
                Mnemonic::Jmp => {
                    let bytes = &code[Address(instruction.ip()).above(pc) as usize..];
                    is_tail_jump(&instruction, bytes, function)
                }
                other => other == Mnemonic::Ret,
            };
            return leaves.then_some(rule);
        }
        None
    }

    pub fn apply(&self, registers: &Registers, stack: &Frozen) -> Option<Cursor> {
        let base = Address(registers.get(self.base)?);
        let (mut caller, slot) = (registers.preserved(), base.offset(self.return_address));
        for &(register, offset) in &self.saved {
            caller.set(register, stack.word(base.offset(offset)));
        }
        caller.set(Register::PC, Some(stack.word(slot)?));
        caller.set(Register::SP, Some((slot + WORD).0));
        (caller.sp() > registers.sp()).then_some(Cursor { registers: caller, is_calling: true })
    }
}

/// Whether the jump with which `bytes` begin leaves `function`.
pub(super) fn is_tail_jump(
    jump: &iced_x86::Instruction,
    bytes: &[u8],
    function: &Range<Address>,
) -> bool {
    const REX_W: u8 = 0x48;
    match jump.op0_kind() {
        OpKind::NearBranch64 => !function.contains(&Address(jump.near_branch64())),
        OpKind::Memory => true,
        // A needless prefix tells a tail call from the jump of a `switch`.
        _ => bytes[0] & 0xf8 == REX_W,
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn a_prologue_is_undone_as_far_as_it_has_run() {
        // 0: push rbp; 1: push rbx; 2: sub rsp, 24; 6:
        let info = [1, 6, 3, 0, 6, 0x22, 2, 0x30, 1, 0x50];
        let rule = |return_address, saved| Some(Rule { base: Register::SP, return_address, saved });
        assert_eq!(Rule::from_unwind_info(&info, 0), rule(0, vec![]));
        assert_eq!(Rule::from_unwind_info(&info, 1), rule(8, vec![(Register::RBP, 0)]));
        let whole = vec![(Register::RBX, 24), (Register::RBP, 32)];
        assert_eq!(Rule::from_unwind_info(&info, 6), rule(40, whole));
    }

    #[test]
    fn an_epilogue_ends_in_a_return_or_a_tail_call() {
        let at = |code: &[u8]| {
            Rule::in_epilogue(code, Address(0x110), &(Address(0x100)..Address(0x200)))
        };
        assert_eq!(at(&[0x5b, 0x5d, 0xc3]).unwrap().return_address, 16); // pop; pop; ret
        assert_eq!(at(&[0x48, 0xff, 0xe0]), Some(Rule::FRAMELESS)); // rex.w jmp rax
        assert_eq!(at(&[0xff, 0xe0]), None); // jmp rax
        assert_eq!(at(&[0xeb, 0x10]), None); // jmp 122
    }
}
