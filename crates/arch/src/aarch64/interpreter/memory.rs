//! Loads and stores. No other thread runs, so an exclusive store always succeeds.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand, SIMDSizeCode};

use super::super::decode::decode;
use super::processor::{Processor, bits, shift, simd_bits, unknown};
use crate::bits::{mask, signed};
use crate::{Address, Fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Load,
    LoadSigned,
    Store,
    StoreExclusive,
    CompareAndSwap,
    Swap,
    Add,
    Clear,
    Set,
}

/// What an instruction does to memory, and to how many bits if not to as many as its register has.
#[inline(always)]
pub(super) fn access_of(opcode: Opcode) -> Option<(Access, Option<u32>)> {
    use Opcode::*;
    Some(match opcode {
        LDR | LDUR | LDP | LDNP | LDAR | LDAPR | LDAPUR | LDXR | LDAXR | LD1 => {
            (Access::Load, None)
        }
        LDRB | LDURB | LDARB | LDAPRB | LDXRB | LDAXRB => (Access::Load, Some(8)),
        LDRH | LDURH | LDARH | LDAPRH | LDXRH | LDAXRH => (Access::Load, Some(16)),
        LDRSB | LDURSB => (Access::LoadSigned, Some(8)),
        LDRSH | LDURSH => (Access::LoadSigned, Some(16)),
        LDRSW | LDURSW | LDPSW => (Access::LoadSigned, Some(32)),
        STR | STUR | STP | STNP | STLR | STLUR | ST1 => (Access::Store, None),
        STRB | STURB | STLRB => (Access::Store, Some(8)),
        STRH | STURH | STLRH => (Access::Store, Some(16)),
        STXR | STLXR => (Access::StoreExclusive, None),
        STXRB | STLXRB => (Access::StoreExclusive, Some(8)),
        CAS(_) => (Access::CompareAndSwap, None),
        CASB(_) => (Access::CompareAndSwap, Some(8)),
        SWP(_) => (Access::Swap, None),
        SWPB(_) => (Access::Swap, Some(8)),
        LDADD(_) => (Access::Add, None),
        LDCLR(_) => (Access::Clear, None),
        LDSET(_) => (Access::Set, None),
        _ => return None,
    })
}

/// Whether an operand names memory by a register.
#[inline(always)]
pub(super) fn is_place(operand: &Operand) -> bool {
    use Operand::*;
    matches!(operand, RegPreIndex(..) | RegPostIndex(..) | RegPostIndexReg(..) | RegRegOffset(..))
}

/// The last instruction of `code`, if it only writes general registers to memory.
pub fn store_ending(code: &[u8], _start: u64) -> Option<Instruction> {
    let last = decode(code.last_chunk::<4>()?);
    let is_store = access_of(last.opcode)?.0 == Access::Store;
    (is_store && matches!(last.operands[0], Operand::Register(..))).then_some(last)
}

impl Processor<'_> {
    /// The address that an operand names. Moves its base register, if it says so.
    #[inline(always)]
    fn address(&mut self, place: Operand, at: u64) -> Option<Address> {
        let (base, before, after) = match place {
            Operand::RegPreIndex(base, offset, moves) => {
                (base, offset as u64, if moves { offset as u64 } else { 0 })
            }
            Operand::RegPostIndex(base, offset) => (base, 0, offset as u64),
            Operand::RegPostIndexReg(base, offset) => (base, 0, self.register(offset)),
            Operand::RegRegOffset(base, index, _, style, amount) => {
                (base, shift(self.register(index), style, amount.into(), 64), 0)
            }
            Operand::PCOffset(distance) => return Some(Address(at).offset(distance)),
            _ => return None,
        };
        let base = &mut self.general[usize::from(base)];
        Some(Address(std::mem::replace(base, base.wrapping_add(after))) + before)
    }

    #[inline(always)]
    pub(super) fn access_memory(&mut self, i: &Instruction, at: u64) -> Result<(), Fault> {
        let [first, second, third, _] = i.operands;
        let has_two = is_place(&third);
        let address = self.address(if has_two { third } else { second }, at);
        let Some(address) = address else { return Err(unknown(i)) };
        let Some((access, width)) = access_of(i.opcode) else {
            return self.load_to_all_lanes(i, address);
        };
        if !matches!(first, Operand::Register(..)) {
            return self.move_vectors(i, address, access == Access::Load);
        }
        let width = width.unwrap_or(bits(if has_two { second } else { first }));
        let (mask, next) = (mask(width), address + u64::from(width / 8));
        match access {
            Access::Load | Access::LoadSigned => {
                let extend = |value| match access {
                    Access::Load => value,
                    _ => signed(value, width) as u64,
                };
                let value = self.overlay.load(address, mask)?;
                self.set(first, extend(value));
                if has_two {
                    let value = self.overlay.load(next, mask)?;
                    self.set(second, extend(value));
                }
            }
            Access::Store => {
                self.overlay.store(address, mask, self.get(first))?;
                if has_two {
                    self.overlay.store(next, mask, self.get(second))?;
                }
            }
            _ => self.update(access, [first, second], address, mask)?,
        }
        Ok(())
    }

    /// The atomic instructions.
    fn update(
        &mut self,
        access: Access,
        [first, second]: [Operand; 2],
        address: Address,
        mask: u64,
    ) -> Result<(), Fault> {
        let (old, a, b) = (self.overlay.load(address, mask)?, self.get(first), self.get(second));
        let (new, into, result) = match access {
            Access::StoreExclusive => (b, first, 0),
            Access::CompareAndSwap => (if old == a & mask { b } else { old }, first, old),
            Access::Add => (old.wrapping_add(a), second, old),
            Access::Clear => (old & !a, second, old),
            Access::Set => (old | a, second, old),
            _ => (a, second, old),
        };
        self.set(into, result);
        self.overlay.store(address, mask, new)
    }

    fn move_vectors(
        &mut self,
        i: &Instruction,
        mut at: Address,
        is_load: bool,
    ) -> Result<(), Fault> {
        let registers = match i.operands {
            [Operand::SIMDRegisterGroup(size, first, _, count), ..] => (0..count.into())
                .map(|index: u16| Operand::SIMDRegister(size, (first + index) % 32))
                .collect(),
            [Operand::SIMDRegisterGroupLane(number, size, 1, lane), ..] => {
                vec![Operand::SIMDRegisterElementsLane(SIMDSizeCode::Q, number, size, lane)]
            }
            [first @ Operand::SIMDRegister(..), second @ Operand::SIMDRegister(..), ..] => {
                vec![first, second]
            }
            [first @ Operand::SIMDRegister(..), ..] => vec![first],
            _ => return Err(unknown(i)),
        };
        for register in registers {
            let size = bits(register) as usize / 8;
            if is_load {
                let value = self.overlay.load_wide(at, size)?;
                self.set_wide(register, value);
            } else {
                self.overlay.write(at, &self.get_wide(register).to_le_bytes()[..size])?;
            }
            at = at + size as u64;
        }
        Ok(())
    }

    fn load_to_all_lanes(&mut self, i: &Instruction, at: Address) -> Result<(), Fault> {
        let (Opcode::LD1R, Operand::SIMDRegisterGroup(size, number, lane, 1)) =
            (i.opcode, i.operands[0])
        else {
            return Err(unknown(i));
        };
        let ones = mask(simd_bits(lane).min(64));
        let value = u128::from(self.overlay.load(at, ones)?) * (u128::MAX / u128::from(ones));
        self.set_wide(Operand::SIMDRegister(size, number), value);
        Ok(())
    }
}
