//! Call frame information: where functions lie, and how to find a frame's caller.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian, UnwindSection,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use stackbraid_snapshot::x86_64::Register;

use super::Elf;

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
        let saved = SmallVec::from_iter([(Register::PC, Saved::AtCfa(-8))]);
        Self { cfa: Cfa::Register(Register::SP, 8), saved, is_signal_frame: false }
    }

    /// Where the return address is; `None` in a thread's first function.
    pub fn return_address(&self) -> Option<&Saved> {
        let (_, place) = self.saved.iter().find(|(register, _)| *register == Register::PC)?;
        Some(place).filter(|place| !matches!(place, Saved::Nowhere))
    }

    /// Whether the stack holds nothing of this function but its return address.
    pub fn has_no_frame(&self) -> bool {
        matches!(self.cfa, Cfa::Register(Register::SP, 8))
    }
}

/// The code that one description covers: a function, or a part that was split from one.
#[derive(Debug, Clone)]
pub struct Piece {
    pub range: Range<u64>,
    /// The start of the piece that is described just before it.
    pub previous: u64,
    /// The start of the piece that is described just after it.
    pub next: u64,
    offset: usize,
}

#[derive(Default)]
pub struct Cfi {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// In order of address.
    pieces: Vec<Piece>,
}

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

impl Cfi {
    pub fn load(elf: &Elf) -> Option<Self> {
        let section = elf.section(".eh_frame")?;
        let (bytes, bases) = (
            elf.contents(section)?,
            BaseAddresses::default().set_eh_frame(section.addresses.start),
        );
        let mut pieces: Vec<Piece> = Vec::new();
        let section = EhFrame::new(&bytes, LittleEndian);
        let mut entries = section.entries(&bases);
        // Nearly all descriptions share a few common entries.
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
                let previous = pieces.last_mut().map_or(0, |last| {
                    last.next = range.start;
                    last.range.start
                });
                pieces.push(Piece { range, previous, next: 0, offset: fde.offset() });
            }
        }
        pieces.sort_unstable_by_key(|piece| piece.range.start);
        Some(Self { bytes, bases, pieces })
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn piece_at(&self, address: u64) -> Option<&Piece> {
        let after = self.pieces.partition_point(|piece| piece.range.start <= address);
        self.pieces[..after].last().filter(|piece| piece.range.contains(&address))
    }

    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        let section = EhFrame::new(&self.bytes, LittleEndian);
        let offset = EhFrameOffset(self.piece_at(address)?.offset);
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
            saved.push((Register(register.0), place));
        }
        Some(Rule { cfa, saved, is_signal_frame: fde.is_signal_trampoline() })
    }
}
