//! The 128-bit instructions with which compilers copy, clear and sum words, in SSE and AVX form.

use iced_x86::{EncodingKind, Instruction, Mnemonic::*, OpKind};

use super::processor::{Processor, unknown};
use super::steps::bits;
use crate::Fault;
use crate::bits::signed;

fn single(value: u128) -> f32 {
    f32::from_bits(value as u32)
}

/// What does not fit becomes the lowest integer of that width.
fn truncate(value: f64, bits: u32) -> u128 {
    let limit = 1 << (bits - 1);
    if value.abs() < limit as f64 { value as i64 as u128 } else { limit }
}

fn halves(value: u128) -> (u64, u64) {
    (value as u64, (value >> 64) as u64)
}

fn join(low: u64, high: u64) -> u128 {
    u128::from(high) << 64 | u128::from(low)
}

fn each_lane(a: u128, b: u128, bits: usize, operation: fn(u128, u128) -> u128) -> u128 {
    let mask = (1 << bits) - 1;
    let lane = |shift| (operation(a >> shift & mask, b >> shift & mask) & mask) << shift;
    (0..128).step_by(bits).map(lane).sum()
}

impl Processor<'_> {
    pub(super) fn execute_vector(&mut self, i: &Instruction) -> Result<(), Fault> {
        if !matches!(i.encoding(), EncodingKind::Legacy | EncodingKind::VEX) {
            return Err(unknown(i));
        }
        // Whatever the form, the sources are the last two operands before any immediate.
        let has_immediate = i.op_kind(i.op_count() - 1) == OpKind::Immediate8;
        let last = i.op_count() - 1 - u32::from(has_immediate);
        let (a, b) = (self.get_wide(i, last.saturating_sub(1))?, self.get_wide(i, last)?);
        let ((a_low, a_high), (b_low, b_high)) = (halves(a), halves(b));
        let count = u32::from(i.immediate8());
        let double = |operation: fn(f64, f64) -> f64| {
            join(operation(f64::from_bits(a_low), f64::from_bits(b_low)).to_bits(), a_high)
        };
        let each_half = |operation: fn(u64, u32) -> Option<u64>| {
            join(operation(b_low, count).unwrap_or(0), operation(b_high, count).unwrap_or(0))
        };
        let result = match i.mnemonic() {
            Movups | Movaps | Movupd | Movapd | Movdqu | Movdqa | Vmovups | Vmovaps | Vmovupd
            | Vmovapd | Vmovdqu | Vmovdqa => b,
            Movq | Vmovq => b_low.into(),
            Movd | Vmovd => (b_low as u32).into(),
            Movsd | Vmovsd if i.op_kind(last) == OpKind::Memory => b,
            Movsd | Vmovsd | Movlps | Vmovlps => join(b_low, a_high),
            Movhps | Vmovhps if i.op0_kind() == OpKind::Memory => b_high.into(),
            Movhps | Vmovhps | Movlhps | Vmovlhps | Punpcklqdq | Vpunpcklqdq => join(a_low, b_low),
            Movhlps | Vmovhlps => join(b_high, a_high),
            Punpckhqdq | Vpunpckhqdq => join(a_high, b_high),
            Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd => a ^ b,
            Por | Vpor => a | b,
            Pand | Vpand => a & b,
            Pandn | Vpandn => !a & b,
            Pcmpeqb | Vpcmpeqb => each_lane(a, b, 8, |a, b| if a == b { u128::MAX } else { 0 }),
            Pcmpeqd | Vpcmpeqd => each_lane(a, b, 32, |a, b| if a == b { u128::MAX } else { 0 }),
            Paddd | Vpaddd => each_lane(a, b, 32, |a, b| a + b),
            Pmovmskb | Vpmovmskb => (0..16).map(|lane| (b >> (8 * lane + 7) & 1) << lane).sum(),
            Movddup | Vmovddup => join(b_low, b_low),
            Paddq | Vpaddq => join(a_low.wrapping_add(b_low), a_high.wrapping_add(b_high)),
            Psubq | Vpsubq => join(a_low.wrapping_sub(b_low), a_high.wrapping_sub(b_high)),
            Psllq | Vpsllq if has_immediate => each_half(u64::checked_shl),
            Psrlq | Vpsrlq if has_immediate => each_half(u64::checked_shr),
            Psrldq | Vpsrldq => b.checked_shr(count * 8).unwrap_or(0),
            Pshufd | Vpshufd => (0..4)
                .map(|lane| {
                    u128::from((b >> (32 * (count >> (2 * lane) & 3))) as u32) << (32 * lane)
                })
                .sum(),
            Pextrq | Vpextrq => if count & 1 == 0 { b_low } else { b_high }.into(),
            Pinsrq | Vpinsrq if count & 1 == 0 => join(b_low, a_high),
            Pinsrq | Vpinsrq => join(a_low, b_low),
            Cvtsi2sd | Vcvtsi2sd => join((signed(b_low, bits(i, last)) as f64).to_bits(), a_high),
            Addsd | Vaddsd => double(|a, b| a + b),
            Subsd | Vsubsd => double(|a, b| a - b),
            Mulsd | Vmulsd => double(|a, b| a * b),
            Divsd | Vdivsd => double(|a, b| a / b),
            Movss | Vmovss if i.op_kind(last) == OpKind::Memory => b,
            Mulss | Vmulss => a >> 32 << 32 | u128::from((single(a) * single(b)).to_bits()),
            Cvttsd2si | Vcvttsd2si => truncate(f64::from_bits(b_low), bits(i, 0)),
            Cvttss2si | Vcvttss2si => truncate(single(b).into(), bits(i, 0)),
            // Compilers turn an unsigned word into a double with these three.
            Unpcklps | Vunpcklps | Punpckldq | Vpunpckldq => {
                join(a_low & 0xffff_ffff | b_low << 32, a_low >> 32 | b_low >> 32 << 32)
            }
            Unpckhpd | Vunpckhpd => join(a_high, b_high),
            Subpd | Vsubpd => {
                let subtract = |a, b| (f64::from_bits(a) - f64::from_bits(b)).to_bits();
                join(subtract(a_low, b_low), subtract(a_high, b_high))
            }
            _ => return Err(unknown(i)),
        };
        self.set_wide(i, 0, result)
    }
}
