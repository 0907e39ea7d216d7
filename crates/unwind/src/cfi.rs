//! Call frame information: where functions lie, and how to find a frame's caller.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian, UnwindSection,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stackbraid_arch::Register;
use stackbraid_arch::abi::CALL_PUSHES;
use stackbraid_symbols::Elf;

/// A DWARF expression's bytes.
pub type Expression = Box<[u8]>;

/// How to find the canonical frame address: the stack pointer before the call.
#[derive(Debug, Clone)]
pub enum Cfa {
    Register(Register, i64),
    Expression(Expression),
}

/// Where a caller's register is.
#[derive(Debug, Clone)]
pub enum Saved {
    Nowhere,
    AtCfa(i64),
    IsCfa(i64),
    In(Register),
    At(Expression),
    Is(Expression),
}

/// Where a call leaves its return address.
const AT_ENTRY: Saved = match CALL_PUSHES {
    0 => Saved::In(Register::RETURN_ADDRESS),
    pushed => Saved::AtCfa(-pushed),
};

/// How to step from one instruction to its function's caller.
#[derive(Debug, Clone)]
pub struct Rule {
    pub cfa: Cfa,
    pub saved: SmallVec<[(Register, Saved); 2]>,
    /// The "caller" was interrupted by a signal, and made no call.
    pub is_signal_frame: bool,
}

impl Rule {
    /// The rule at a function's first instruction.
    pub fn at_entry() -> Self {
        let saved = SmallVec::from_iter([(Register::PC, AT_ENTRY)]);
        Self { cfa: Cfa::Register(Register::SP, CALL_PUSHES), saved, is_signal_frame: false }
    }

    /// The rule where the kernel has saved these registers, at these distances from the stack pointer.
    pub fn of_signal_frame(registers: Vec<(Register, i64)>) -> Self {
        let saved = registers.into_iter().map(|(register, at)| (register, Saved::AtCfa(at)));
        Self { cfa: Cfa::Register(Register::SP, 0), saved: saved.collect(), is_signal_frame: true }
    }

    /// How far from the frame address a register is saved, if it is on the stack.
    pub fn slot_of(&self, register: Register) -> Option<i64> {
        match self.saved.iter().find(|(saved, _)| *saved == register)? {
            (_, Saved::AtCfa(offset)) => Some(*offset),
            _ => None,
        }
    }

    /// Where the return address is; `None` in a thread's first function.
    pub fn return_address(&self) -> Option<&Saved> {
        let (_, place) = self.saved.iter().find(|(register, _)| *register == Register::PC)?;
        Some(place).filter(|place| !matches!(place, Saved::Nowhere))
    }

    /// Whether the stack holds nothing of this function but its return address.
    pub fn has_no_frame(&self) -> bool {
        matches!(self.cfa, Cfa::Register(Register::SP, CALL_PUSHES))
    }
}

/// A frame description entry. It covers a function, or a part that was split from one.
#[derive(Debug, Clone)]
pub struct Fde {
    pub range: Range<u64>,
    /// The start of the FDE that comes before it in `.eh_frame`.
    pub previous: u64,
    /// The start of the one that comes after it.
    pub next: u64,
    offset: usize,
}

#[derive(Default)]
pub struct Cfi {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// In order of address.
    fdes: Vec<Fde>,
}

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

impl Cfi {
    pub fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.fdes)
    }

    pub fn load(elf: &Elf) -> Option<Self> {
        let section = elf.section(".eh_frame")?;
        let (bytes, bases) = (
            elf.contents(section)?,
            BaseAddresses::default().set_eh_frame(section.addresses.start),
        );
        let mut fdes: Vec<Fde> = Vec::new();
        let section = EhFrame::new(&bytes, LittleEndian);
        let mut entries = section.entries(&bases);
        // Nearly all FDEs share a few CIEs.
        let mut common = FxHashMap::default();
        let mut cie_at = |section: &_, bases: &_, at: EhFrameOffset| {
            common
                .entry(at.0)
                .or_insert_with(|| Section::cie_from_offset(section, bases, at))
                .clone()
        };
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(fde) = partial.parse(&mut cie_at)
                && fde.len() > 0
            {
                let range = fde.initial_address()..fde.end_address();
                let previous = fdes.last_mut().map_or(0, |last| {
                    last.next = range.start;
                    last.range.start
                });
                fdes.push(Fde { range, previous, next: 0, offset: fde.offset() });
            }
        }
        fdes.sort_unstable_by_key(|fde| fde.range.start);
        Some(Self { bytes, bases, fdes })
    }

    pub fn is_empty(&self) -> bool {
        self.fdes.is_empty()
    }

    pub fn fde_at(&self, address: u64) -> Option<&Fde> {
        let after = self.fdes.partition_point(|fde| fde.range.start <= address);
        self.fdes[..after].last().filter(|fde| fde.range.contains(&address))
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        // This only allows the operation that notes a signed return address, which no other CPU has.
        section.set_vendor(gimli::Vendor::AArch64);
        let offset = EhFrameOffset(self.fde_at(address)?.offset);
        let fde = section.fde_from_offset(&self.bases, offset, Section::cie_from_offset).ok()?;
        let mut context = gimli::UnwindContext::new();
        let row = fde.unwind_info_for_address(&section, &self.bases, &mut context, address).ok()?;
        let bytes = |expression: &gimli::UnwindExpression<usize>| {
            Some(expression.get(&section).ok()?.0.slice().into())
        };
        let cfa = match row.cfa() {
            gimli::CfaRule::RegisterAndOffset { register, offset } => {
                Cfa::Register(Register(register.0), *offset)
            }
            gimli::CfaRule::Expression(expression) => Cfa::Expression(bytes(expression)?),
        };
        let mut saved = SmallVec::new();
        for (register, rule) in row.registers() {
            use gimli::RegisterRule::{Expression, Offset, SameValue, ValExpression, ValOffset};
            let place = match rule {
                SameValue => Saved::In(Register(register.0)),
                Offset(offset) => Saved::AtCfa(*offset),
                ValOffset(offset) => Saved::IsCfa(*offset),
                gimli::RegisterRule::Register(other) => Saved::In(Register(other.0)),
                Expression(expression) => Saved::At(bytes(expression)?),
                ValExpression(expression) => Saved::Is(bytes(expression)?),
                _ => Saved::Nowhere,
            };
            let is_return_address = Register(register.0) == Register::RETURN_ADDRESS;
            saved
                .push((if is_return_address { Register::PC } else { Register(register.0) }, place));
        }
        // A link register that has not been saved still holds the return address.
        if CALL_PUSHES == 0 && row.register(gimli::Register(Register::RETURN_ADDRESS.0)).is_none() {
            saved.push((Register::PC, AT_ENTRY));
        }
        Some(Rule { cfa, saved, is_signal_frame: fde.is_signal_trampoline() })
    }
}
