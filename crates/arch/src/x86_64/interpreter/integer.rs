//! Instructions on general registers.

use iced_x86::{Instruction, Mnemonic::*, Register};

use super::processor::{Processor, unknown};
use super::steps::bits;
use crate::bits::{mask, signed};
use crate::{Address, Fault};

/// The accumulator and its upper half, for an operand of this width.
fn accumulator(bits: u32) -> (Register, Register) {
    match bits {
        8 => (Register::AL, Register::AH),
        16 => (Register::AX, Register::DX),
        32 => (Register::EAX, Register::EDX),
        _ => (Register::RAX, Register::RDX),
    }
}

impl Processor<'_> {
    pub(super) fn execute_integer(&mut self, i: &Instruction) -> Result<(), Fault> {
        let width = bits(i, 0);
        let result = match i.mnemonic() {
            Mov | Movzx => self.get(i, 1)?,
            Movsx | Movsxd => signed(self.get(i, 1)?, bits(i, 1)) as u64,
            Lea => self.address(i, 1)?.0,
            Not => !self.get(i, 0)?,
            Neg => {
                let value = self.get(i, 0)?;
                self.flags.subtract(0, value, false, width)
            }
            Inc | Dec => {
                let (value, carry) = (self.get(i, 0)?, self.flags.carry);
                let step = if i.mnemonic() == Inc { 1 } else { u64::MAX };
                let result = self.flags.add(value, step, false, width);
                self.flags.carry = carry;
                result
            }
            Seto | Setno | Setb | Setae | Sete | Setne | Setbe | Seta | Sets | Setns | Setp
            | Setnp | Setl | Setge | Setle | Setg => self.flags.satisfy(i.condition_code()).into(),
            Cmovo | Cmovno | Cmovb | Cmovae | Cmove | Cmovne | Cmovbe | Cmova | Cmovs | Cmovns
            | Cmovp | Cmovnp | Cmovl | Cmovge | Cmovle | Cmovg => {
                self.get(i, self.flags.satisfy(i.condition_code()).into())?
            }
            Shl | Sal | Shr | Sar | Rol | Ror | Shlx | Shrx | Sarx | Rorx => self.shift(i)?,
            Imul if i.op_count() > 1 => {
                let (a, b) = (self.get(i, i.op_count() - 2)?, self.get(i, i.op_count() - 1)?);
                let product = i128::from(signed(a, width)) * i128::from(signed(b, width));
                self.note_overflow(product != signed(product as u64, width).into());
                product as u64
            }
            Mulx => {
                let product =
                    u128::from(self.register(accumulator(width).1)) * self.get_wide(i, 2)?;
                self.set(i, 1, product as u64)?;
                (product >> width) as u64
            }
            Andn => {
                let result = !self.get(i, 1)? & self.get(i, 2)?;
                self.flags.logic(result, width)
            }
            Bsf | Bsr | Tzcnt | Lzcnt | Popcnt => self.count_bits(i)?,
            Bswap => self.get(i, 0)?.swap_bytes() >> (64 - width),
            Stosb | Stosd | Stosq | Movsb | Movsq => return self.repeat(i),
            Cbw | Cwde | Cdqe | Cwd | Cdq | Cqo => {
                self.extend_accumulator(i);
                return Ok(());
            }
            Mul | Imul | Div | Idiv => return self.double_width(i),
            Add | Adc | Sub | Sbb | Cmp | And | Test | Or | Xor | Xchg | Xadd | Cmpxchg => {
                return self.binary(i);
            }
            Bt | Bts | Btr | Btc if !i.op0_register().is_gpr() && i.op1_register().is_gpr() => {
                return Err(unknown(i));
            }
            Bt | Bts | Btr | Btc => {
                let (value, bit) = (self.get(i, 0)?, 1 << (self.get(i, 1)? % u64::from(width)));
                self.flags.carry = value & bit != 0;
                match i.mnemonic() {
                    Bts => value | bit,
                    Btr => value & !bit,
                    Btc => value ^ bit,
                    _ => return Ok(()),
                }
            }
            _ => return Err(unknown(i)),
        };
        self.set(i, 0, result)
    }

    fn count_bits(&mut self, i: &Instruction) -> Result<u64, Fault> {
        let (width, value) = (bits(i, 0), self.get(i, 1)?);
        let count = match i.mnemonic() {
            Bsf | Bsr if value == 0 => self.get(i, 0)? as u32,
            Bsf | Tzcnt => value.trailing_zeros().min(width),
            Bsr => value.ilog2(),
            Lzcnt => value.leading_zeros() - (64 - width),
            _ => value.count_ones(),
        };
        let counts_zeros = matches!(i.mnemonic(), Tzcnt | Lzcnt);
        self.flags.zero = if counts_zeros { count == 0 } else { value == 0 };
        self.flags.carry = counts_zeros && value == 0;
        Ok(count.into())
    }

    /// The string instructions with which compilers clear and copy a struct.
    fn repeat(&mut self, i: &Instruction) -> Result<(), Fault> {
        let size = i.memory_size().size() as u64;
        let count = if i.has_rep_prefix() { self.register(Register::RCX) } else { 1 };
        let [from, to] = [Register::RSI, Register::RDI].map(|at| Address(self.register(at)));
        let (copies, mask) = (matches!(i.mnemonic(), Movsb | Movsq), mask(size as u32 * 8));
        self.jumps_left = self.jumps_left.checked_sub(count).ok_or(Fault::OutOfFuel)?;
        for distance in (0..count).map(|index| index * size) {
            let value = if copies {
                self.overlay.load(from + distance, mask)?
            } else {
                self.register(Register::RAX)
            };
            self.overlay.store(to + distance, mask, value)?;
        }
        self.set_register(Register::RDI, (to + count * size).0);
        if copies {
            self.set_register(Register::RSI, (from + count * size).0);
        }
        if i.has_rep_prefix() {
            self.set_register(Register::RCX, 0);
        }
        Ok(())
    }

    fn note_overflow(&mut self, overflow: bool) {
        (self.flags.carry, self.flags.overflow) = (overflow, overflow);
    }

    fn binary(&mut self, i: &Instruction) -> Result<(), Fault> {
        let (a, b, width, carry) = (self.get(i, 0)?, self.get(i, 1)?, bits(i, 0), self.flags.carry);
        let result = match i.mnemonic() {
            Add | Xadd => self.flags.add(a, b, false, width),
            Adc => self.flags.add(a, b, carry, width),
            Sub | Cmp => self.flags.subtract(a, b, false, width),
            Sbb => self.flags.subtract(a, b, carry, width),
            And | Test => self.flags.logic(a & b, width),
            Or => self.flags.logic(a | b, width),
            Xor => self.flags.logic(a ^ b, width),
            Cmpxchg => {
                let expected = accumulator(width).0;
                if self.flags.subtract(self.register(expected), a, false, width) != 0 {
                    self.set_register(expected, a);
                    return Ok(());
                }
                b
            }
            _ => b,
        };
        match i.mnemonic() {
            Cmp | Test => Ok(()),
            Xchg | Xadd if i.op0_register() != i.op1_register() => {
                self.set(i, 0, result)?;
                self.set(i, 1, a)
            }
            _ => self.set(i, 0, result),
        }
    }

    fn shift(&mut self, i: &Instruction) -> Result<u64, Fault> {
        let (width, last) = (bits(i, 0), i.op_count() - 1);
        let value = self.get(i, last - 1)? & mask(width);
        let count = self.get(i, last)? as u32 % width.max(32);
        let (doubled, top) = (u128::from(value) << width | u128::from(value), width - 1);
        let result = mask(width)
            & match i.mnemonic() {
                Shl | Sal | Shlx => value << count,
                Shr | Shrx => value >> count,
                Sar | Sarx => (signed(value, width) >> count) as u64,
                Rol => (doubled >> (width - count % width)) as u64,
                _ => (doubled >> (count % width)) as u64,
            };
        // The three-operand forms leave the flags alone.
        if count == 0 || last == 2 {
            return Ok(result);
        }
        if !matches!(i.mnemonic(), Rol | Ror) {
            self.flags.logic(result, width);
        }
        let bit = |value: u64, index: u32| value >> index & 1 == 1;
        self.flags.carry = match i.mnemonic() {
            Shl | Sal => bit(value << (count - 1), top),
            Shr => bit(value, count - 1),
            Sar => bit(signed(value, width) as u64, count - 1),
            Rol => bit(result, 0),
            _ => bit(result, top),
        };
        self.flags.overflow = bit(value ^ result, top);
        Ok(result)
    }

    fn extend_accumulator(&mut self, i: &Instruction) {
        let (width, into) = match i.mnemonic() {
            Cbw => (8, Register::AX),
            Cwde => (16, Register::EAX),
            Cdqe => (32, Register::RAX),
            Cwd => (16, Register::DX),
            Cdq => (32, Register::EDX),
            _ => (64, Register::RDX),
        };
        let value = signed(self.register(Register::RAX), width);
        let upper_half = into.full_register() == Register::RDX;
        self.set_register(into, if upper_half { value >> 63 } else { value } as u64);
    }

    fn double_width(&mut self, i: &Instruction) -> Result<(), Fault> {
        let (width, operand) = (bits(i, 0), self.get(i, 0)?);
        let (low, high) = accumulator(width);
        let is_signed = matches!(i.mnemonic(), Imul | Idiv);
        let extend = |value: u64| -> i128 {
            if is_signed { signed(value, width).into() } else { (value & mask(width)).into() }
        };
        let (lower, upper) = if matches!(i.mnemonic(), Mul | Imul) {
            let product = extend(self.register(low)).wrapping_mul(extend(operand));
            self.note_overflow(product != extend(product as u64));
            (product, product >> width)
        } else {
            let dividend = extend(self.register(high)) << width | i128::from(self.register(low));
            let quotient = if is_signed {
                dividend.checked_div(extend(operand))
            } else {
                (dividend as u128).checked_div(operand.into()).map(|quotient| quotient as i128)
            };
            let fits = |&quotient: &i128| quotient == extend(quotient as u64);
            let quotient = quotient.filter(fits).ok_or(Fault::Division)?;
            (quotient, dividend.wrapping_sub(quotient.wrapping_mul(extend(operand))))
        };
        self.set_register(low, lower as u64);
        self.set_register(high, upper as u64);
        Ok(())
    }
}
