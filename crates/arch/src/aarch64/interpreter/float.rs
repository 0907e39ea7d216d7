//! Arithmetic on one float, with which Ruby works out times and the sizes of tables.

use std::cmp::Ordering;

use yaxpeax_arm::armv8::a64::{Instruction, Opcode::*, Operand};

use super::flags::Flags;
use super::processor::{Processor, bits, unknown};
use crate::Fault;
use crate::bits::{mask, signed};

impl Processor<'_> {
    fn float(&self, operand: Operand) -> f64 {
        match operand {
            Operand::ImmediateDouble(value) => value,
            _ if bits(operand) == 32 => f32::from_bits(self.get(operand) as u32).into(),
            _ => f64::from_bits(self.get(operand)),
        }
    }

    pub(super) fn execute_float(&mut self, i: &Instruction) -> Result<(), Fault> {
        let [into, first, second, third] = i.operands;
        let [own, a, b, c] = i.operands.map(|operand| self.float(operand));
        let (width, integer) = (bits(into), self.get(first));
        if !matches!([width, bits(first)], [32 | 64, 32 | 64]) {
            return Err(unknown(i));
        }
        let encode = |value: f64| match width {
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        // A fixed-point number has this many bits after its point.
        let scale = f64::from(self.get(second).min(64) as u32).exp2();
        let result = match i.opcode {
            FMOV if matches!(first, Operand::ImmediateDouble(_)) => encode(a),
            FMOV => integer,
            FCVT => encode(a),
            FNEG => encode(-a),
            FABS => encode(a.abs()),
            FADD => encode(a + b),
            FSUB => encode(a - b),
            FMUL => encode(a * b),
            FDIV => encode(a / b),
            FMADD => encode(a.mul_add(b, c)),
            FCSEL => self.get(if self.holds(third) { first } else { second }),
            SCVTF => encode(signed(integer, bits(first)) as f64 / scale),
            UCVTF => encode(integer as f64 / scale),
            FCVTZS if width == 32 => (a * scale) as i32 as u64,
            FCVTZS => (a * scale) as i64 as u64,
            FCVTZU => ((a * scale) as u64).min(mask(width)),
            FCMP | FCMPE => {
                self.flags = Flags::from_nzcv(match own.partial_cmp(&a) {
                    Some(Ordering::Less) => 0b1000,
                    Some(Ordering::Equal) => 0b0110,
                    Some(Ordering::Greater) => 0b0010,
                    None => 0b0011,
                });
                return Ok(());
            }
            _ => return Err(unknown(i)),
        };
        self.set(into, result);
        Ok(())
    }
}
