//! The calls in a method's IL (ECMA-335, II.25.4 and III).

use std::ops::Range;

use super::Reader;
use super::metadata::Token;

pub const LONGEST_HEADER: usize = 12;

const JMP: u16 = 0x27;
const CALL: u16 = 0x28;
const CALLI: u16 = 0x29;
const RET: u8 = 0x2a;
const SWITCH: u16 = 0x45;
const CALLVIRT: u16 = 0x6f;
const NEWOBJ: u16 = 0x73;
const PREFIX: u8 = 0xfe;
const LDFTN: u8 = 0x06;
const LDVIRTFTN: u8 = 0x07;
const CONSTRAINED: u16 = 0xfe16;

/// What decides which method a call runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// Its token.
    Fixed,
    /// The receiver's type, if the method is virtual.
    Receiver,
    /// A delegate or a function pointer.
    Pointer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// Its offset in the IL.
    pub at: u32,
    pub token: Token,
    pub binding: Binding,
    /// The method returns right after it.
    pub is_last: bool,
}

#[derive(Debug, Default)]
pub struct Outline {
    pub calls: Vec<Call>,
    /// It does not only throw.
    pub returns: bool,
}

/// What comes before a method's code.
pub struct Header {
    pub size: u64,
    pub code_size: u64,
    /// A table of them follows the code, at the next multiple of four.
    pub has_handlers: bool,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Some(match *bytes.first()? {
            tiny if tiny & 3 == 2 => {
                Self { size: 1, code_size: (tiny >> 2).into(), has_handlers: false }
            }
            flags => Self {
                size: u64::from(bytes.get(1)? >> 4) * 4,
                code_size: Reader::at(bytes, 4)?.u32()?.into(),
                has_handlers: flags & 8 != 0,
            },
        })
    }
}

/// Where in a method a call lies. The JIT makes each handler a function of its own, a funclet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Region {
    Main,
    /// In a `finally`, which may also be copied into the main function.
    Finally,
    /// In a `catch`, a filter or a `fault`, which run only once something is thrown.
    Exceptional,
}

/// A method's exception handlers.
#[derive(Debug, Default)]
pub struct Handlers {
    regions: Vec<(Range<u32>, Region)>,
    /// One is a `catch` with no filter.
    pub catches: bool,
}

impl Handlers {
    const IS_FAT: u8 = 0x40;
    /// The clauses after this many are not read.
    const MAX_CLAUSES: usize = 1000;
    pub const HEADER: usize = 4;

    /// The size of the table that begins with this header.
    pub fn size(header: &[u8]) -> Option<usize> {
        let mut reader = Reader(header);
        let width = if reader.u8()? & Self::IS_FAT == 0 { 1 } else { 3 };
        Some((reader.number(width)? as usize).min(Self::HEADER + 24 * Self::MAX_CLAUSES))
    }

    pub fn parse(table: &[u8]) -> Self {
        const CATCH: u32 = 0;
        const FILTER: u32 = 1;
        const FINALLY: u32 = 2;
        let is_fat = table.first().is_some_and(|kind| kind & Self::IS_FAT != 0);
        let widths = if is_fat { [4; 6] } else { [2, 2, 1, 2, 1, 4] };
        let mut reader = Reader(table.get(Self::HEADER..).unwrap_or_default());
        let mut handlers = Self::default();
        while let [Some(kind), _, _, Some(start), Some(length), Some(filter)] =
            widths.map(|width| reader.number(width))
        {
            // A filter lies just before its handler.
            let range = if kind == FILTER { filter } else { start }..start.saturating_add(length);
            let region = if kind == FINALLY { Region::Finally } else { Region::Exceptional };
            handlers.regions.push((range, region));
            handlers.catches |= kind == CATCH;
        }
        handlers
    }

    pub fn region_at(&self, at: u32) -> Region {
        let around = self.regions.iter().filter(|(range, _)| range.contains(&at));
        around.map(|&(_, region)| region).max().unwrap_or(Region::Main)
    }
}

fn operand_size(opcode: u16) -> usize {
    match opcode {
        0x0e..=0x13 | 0x1f | 0x2b..=0x37 | 0xde | 0xfe12 | 0xfe19 => 1,
        0xfe09..=0xfe0e => 2,
        0x20 | 0x22 | 0x27..=0x29 | 0x38..=0x45 | 0x6f..=0x75 | 0x79 | 0x7b..=0x81 => 4,
        0x8c | 0x8d | 0x8f | 0xa3..=0xa5 | 0xc2 | 0xc6 | 0xd0 | 0xdd => 4,
        0xfe06 | 0xfe07 | 0xfe15 | 0xfe16 | 0xfe1c => 4,
        0x21 | 0x23 => 8,
        _ => 0,
    }
}

/// `None` if the code ends inside an instruction.
pub fn outline(code: &[u8]) -> Option<Outline> {
    let (mut reader, mut outline, mut is_constrained) = (Reader(code), Outline::default(), false);
    while let (at, Some(first)) = ((code.len() - reader.0.len()) as u32, reader.u8()) {
        let opcode = match first {
            PREFIX => u16::from_be_bytes([first, reader.u8()?]),
            _ => first.into(),
        };
        let operand = Reader(reader.take(operand_size(opcode))?).u32().unwrap_or(0);
        let binding = match opcode {
            CALL if is_constrained => Binding::Receiver,
            CALL | NEWOBJ | JMP => Binding::Fixed,
            CALLVIRT => Binding::Receiver,
            CALLI => Binding::Pointer,
            _ => {
                reader.take(if opcode == SWITCH { operand as usize * 4 } else { 0 })?;
                is_constrained |= opcode == CONSTRAINED;
                outline.returns |= first == RET;
                continue;
            }
        };
        let is_last = opcode == JMP || reader.0.first() == Some(&RET);
        outline.calls.push(Call { at, token: Token::from_bits(operand), binding, is_last });
        is_constrained = false;
    }
    Some(outline)
}

/// The methods whose addresses are taken in a stretch of method bodies. It is not decoded, so a
/// few more may slip in.
pub fn pointed_to(bodies: &[u8]) -> impl Iterator<Item = Token> {
    memchr::memchr_iter(PREFIX, bodies).filter_map(|at| {
        let mut reader = Reader::at(bodies, at + 1)?;
        matches!(reader.u8()?, LDFTN | LDVIRTFTN).then(|| reader.u32().map(Token::from_bits))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_and_its_handler_are_exceptional_and_a_finally_is_not() {
        let table = [
            1, 28, 0, 0, // two small clauses
            1, 0, 0, 0, 10, 20, 0, 5, 10, 0, 0, 0, // try 0..10, filter 10..20, handler 20..25
            2, 0, 0, 0, 25, 25, 0, 5, 0, 0, 0, 0, // try 0..25, finally 25..30
        ];
        assert_eq!(Handlers::size(&table), Some(table.len()));
        let handlers = Handlers::parse(&table);
        let regions = [9, 10, 24, 25, 30].map(|at| handlers.region_at(at));
        use Region::*;
        assert_eq!(
            (regions, handlers.catches),
            ([Main, Exceptional, Exceptional, Finally, Main], false)
        );
    }

    #[test]
    fn operands_are_not_taken_for_calls() {
        let code = [
            0x20, 0x28, 0x28, 0x28, 0x28, // 0: ldc.i4
            0x45, 1, 0, 0, 0, 0x6f, 0, 0, 0, // 5: switch
            0xfe, 0x16, 1, 0, 0, 0x1b, // 14: constrained.
            0x28, 7, 0, 0, 0x0a, // 20: call
            0x28, 2, 0, 0, 0x06, // 25: call
            0x2a, // 30: ret
        ];
        let call = |at, bits, binding, is_last| Call {
            at,
            token: Token::from_bits(bits),
            binding,
            is_last,
        };
        let expected = [
            call(20, 0x0a00_0007, Binding::Receiver, false),
            call(25, 0x0600_0002, Binding::Fixed, true),
        ];
        assert_eq!(outline(&code).unwrap().calls, expected);
        assert!(outline(&code[..28]).is_none());
    }
}
