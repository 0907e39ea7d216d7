//! Instructions on general registers.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode::*, Operand, ShiftStyle};

use super::flags::Flags;
use super::processor::{Processor, bits, shift, unknown};
use crate::Fault;
use crate::bits::{mask, signed};

/// `tpidr_el0`
const THREAD_POINTER: Operand = Operand::SystemReg(0x5e82);

/// What `ubfm` makes of `value`, and the bits of the result that come from it. All shifts by a
/// constant, extensions and bit fields are forms of that instruction.
#[inline(always)]
fn bit_field(value: u64, rotation: u32, top: u32, width: u32) -> (u64, u64) {
    if top >= rotation {
        let field = mask(top - rotation + 1);
        (value >> rotation & field, field)
    } else {
        let field = mask(top + 1) << (width - rotation);
        (value << (width - rotation) & field, field)
    }
}

impl Processor<'_> {
    #[inline(always)]
    pub(super) fn execute_integer(&mut self, i: &Instruction, at: u64) -> Result<(), Fault> {
        let [into, first, second, third] = i.operands;
        let (a, b, width) = (self.get(first), self.get(second), bits(into));
        let result = match i.opcode {
            ADD => a.wrapping_add(b),
            SUB => a.wrapping_sub(b),
            ADDS => self.add(a, b, false, width),
            SUBS => self.add(a, !b, true, width),
            AND => a & b,
            ORR => a | b,
            EOR => a ^ b,
            BIC => a & !b,
            ORN => a | !b,
            EON => a ^ !b,
            ANDS | BICS => {
                let result = a & if i.opcode == ANDS { b } else { !b };
                self.flags = Flags::of_logic(result, width);
                result
            }
            MOVZ => a,
            MOVN => !a,
            UBFM => bit_field(a, b as u32, self.get(third) as u32, width).0,
            _ => return self.execute_rarer(i, at),
        };
        self.set(into, result);
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, a: u64, b: u64, carry: bool, width: u32) -> u64 {
        let sum;
        (sum, self.flags) = Flags::add(a, b, carry, width);
        sum
    }

    fn execute_rarer(&mut self, i: &Instruction, at: u64) -> Result<(), Fault> {
        let [into, first, second, third] = i.operands;
        let [old, a, b, c] = i.operands.map(|operand| self.get(operand));
        let (width, carry) = (bits(into), self.flags.carry);
        let signed_product = || signed(a, 32).wrapping_mul(signed(b, 32)) as u64;
        let result = match (i.opcode, first) {
            (ADR, Operand::PCOffset(distance)) => at.wrapping_add_signed(distance),
            (ADRP, Operand::PCOffset(distance)) => (at & !0xfff).wrapping_add_signed(distance),
            (MOVK, Operand::ImmShift(_, amount)) => old & !(0xffff << amount) | a,
            (MRS, THREAD_POINTER) => self.thread_pointer.0,
            (ADC, _) => Flags::add(a, b, carry, width).0,
            (SBC, _) => Flags::add(a, !b, carry, width).0,
            (ADCS, _) => self.add(a, b, carry, width),
            (SBCS, _) => self.add(a, !b, carry, width),
            (BFM, _) => {
                let (moved, field) = bit_field(a, b as u32, c as u32, width);
                old & !field | moved
            }
            (SBFM, _) => {
                let (moved, field) = bit_field(a, b as u32, c as u32, width);
                signed(moved, field.ilog2() + 1) as u64
            }
            (EXTR, _) => ((u128::from(a) << width | u128::from(b)) >> c) as u64,
            (CSEL | CSINC | CSINV | CSNEG, _) if self.holds(third) => a,
            (CSEL, _) => b,
            (CSINC, _) => b.wrapping_add(1),
            (CSINV, _) => !b,
            (CSNEG, _) => b.wrapping_neg(),
            (CCMP | CCMN, _) => {
                self.flags = match i.opcode {
                    _ if !self.holds(third) => Flags::from_nzcv(self.get(second)),
                    CCMP => Flags::add(old, !a, true, width).1,
                    _ => Flags::add(old, a, false, width).1,
                };
                return Ok(());
            }
            (LSLV, _) => shift(a, ShiftStyle::LSL, b as u32, width),
            (LSRV, _) => shift(a, ShiftStyle::LSR, b as u32, width),
            (ASRV, _) => shift(a, ShiftStyle::ASR, b as u32, width),
            (RORV, _) => shift(a, ShiftStyle::ROR, b as u32, width),
            (MADD | UMADDL, _) => c.wrapping_add(a.wrapping_mul(b)),
            (MSUB | UMSUBL, _) => c.wrapping_sub(a.wrapping_mul(b)),
            (SMADDL, _) => c.wrapping_add(signed_product()),
            (SMSUBL, _) => c.wrapping_sub(signed_product()),
            (UMULH, _) => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            (SMULH, _) => ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            // This CPU does not trap.
            (UDIV | SDIV, _) if b == 0 => 0,
            (UDIV, _) => a / b,
            (SDIV, _) => signed(a, width).wrapping_div(signed(b, width)) as u64,
            (CLZ, _) => (a.leading_zeros() - (64 - width)).into(),
            (RBIT, _) => a.reverse_bits() >> (64 - width),
            (REV, _) => a.swap_bytes() >> (64 - width),
            (REV16, _) => a << 8 & 0xff00_ff00_ff00_ff00 | a >> 8 & 0x00ff_00ff_00ff_00ff,
            _ => return Err(unknown(i)),
        };
        self.set(into, result);
        Ok(())
    }
}
