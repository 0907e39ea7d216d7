//! The vector instructions with which compilers copy, clear, sum and count words.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode::*, Operand};

use super::processor::{Processor, bits, simd_bits, unknown, wide_mask};
use crate::Fault;
use crate::bits::{mask, signed};

fn all_if(condition: bool) -> u64 {
    if condition { u64::MAX } else { 0 }
}

impl Processor<'_> {
    /// An operand's lanes. Any but a whole vector has one.
    fn lanes(&self, operand: Operand) -> Vec<u64> {
        let Operand::SIMDRegisterElements(size, ..) = operand else {
            return vec![self.get(operand)];
        };
        let (vector, width) = (self.get_wide(operand), bits(operand).min(64));
        let shifts = (0..simd_bits(size)).step_by(width as usize);
        shifts.map(|shift| (vector >> shift) as u64 & mask(width)).collect()
    }

    pub(super) fn execute_vector(&mut self, i: &Instruction) -> Result<(), Fault> {
        let [into, first, second, _] = i.operands;
        let [old, a, b, c] = i.operands.map(|operand| self.lanes(operand));
        let (width, from, count) = (bits(into).min(64), bits(first).min(64), old.len());
        let both = [&a[..], &b[..]].concat();
        // An operand that has one lane stands for all.
        let at = |lanes: &[u64], index: usize| lanes[index % lanes.len()];
        let lane = |n: usize| {
            let (own, x, y) = (old[n], at(&a, n), at(&b, n));
            let (pair, amount) = ((at(&both, 2 * n), at(&both, 2 * n + 1)), y as u32);
            Some(match i.opcode {
                MOVI | DUP | INS | UMOV | XTN => x,
                SMOV => signed(x, from) as u64,
                MVNI | NOT => !x,
                ORR if second == Operand::Nothing => own | x,
                BIC if second == Operand::Nothing => own & !x,
                AND => x & y,
                ORR => x | y,
                EOR => x ^ y,
                BIC => x & !y,
                BSL => own & x | !own & y,
                BIT => y & x | !y & own,
                BIF => y & own | !y & x,
                ADD | UADDW | UADDL => x.wrapping_add(y),
                UADDW2 => x.wrapping_add(at(&b, count + n)),
                SUB => x.wrapping_sub(y),
                NEG => x.wrapping_neg(),
                CMEQ => all_if(x == y),
                CMTST => all_if(x & y != 0),
                CMHI => all_if(x > y),
                CMHS => all_if(x >= y),
                SHL | USHLL => x.unbounded_shl(amount),
                USHLL2 => at(&a, count + n).unbounded_shl(amount),
                SSHLL => signed(x, from).unbounded_shl(amount) as u64,
                SSHLL2 => signed(at(&a, count + n), from).unbounded_shl(amount) as u64,
                USHR | SHRN => x.unbounded_shr(amount),
                USRA => own.wrapping_add(x.unbounded_shr(amount)),
                SSHR => signed(x, from).unbounded_shr(amount) as u64,
                CNT => x.count_ones().into(),
                ADDV | UADDLV => a.iter().fold(0, |sum, &lane| lane.wrapping_add(sum)),
                ADDP => pair.0.wrapping_add(pair.1),
                UMAXP => pair.0.max(pair.1),
                UZP1 => pair.0,
                UZP2 => pair.1,
                ZIP1 => at(&both, n % 2 * count + n / 2),
                ZIP2 => at(&both, n % 2 * count + (count + n) / 2),
                EXT => at(&both, c[0] as usize + n),
                _ => return None,
            })
        };
        let Some(lanes) = (0..count).map(lane).collect::<Option<Vec<_>>>() else {
            let is_scalar = !matches!(into, Operand::SIMDRegisterElements(..));
            return if is_scalar { self.execute_float(i) } else { Err(unknown(i)) };
        };
        if let [only] = lanes[..] {
            self.set(into, only);
        } else {
            let join = |vector: u128, &lane| vector << width | u128::from(lane) & wide_mask(width);
            self.set_wide(into, lanes.iter().rev().fold(0, join));
        }
        Ok(())
    }
}
