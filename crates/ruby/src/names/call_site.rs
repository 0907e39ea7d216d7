//! The call instructions in bytecode.

use stackbraid_snapshot::{Address, Fields, WORD};

use crate::layout::call;
use crate::object::Objects;

/// A method of more words is not searched.
const LONGEST_CODE: u64 = 4096;

/// Where an iseq has its instructions, and its array of `rb_call_data`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bytecode {
    pub start: Address,
    pub words: u64,
    pub call_data: Address,
}

/// A call instruction's `rb_call_data`.
#[derive(Debug, Clone, Copy)]
pub struct CallSite {
    pub data: Address,
    /// The address after the operand that points at it.
    pub pc: Address,
    pub name: u64,
    pub flags: u64,
}

impl CallSite {
    /// The site that an operand of this iseq points at, if it does.
    fn read(objects: Objects<'_>, iseq: Bytecode, data: Address, pc: Address) -> Option<Self> {
        let index = data.above(iseq.call_data);
        if !index.is_multiple_of(call::DATA_SIZE) || index / call::DATA_SIZE >= iseq.words {
            return None;
        }
        let (name, flags) = match objects.memory.word(data)? {
            packed if packed & 1 == 1 => {
                (packed >> call::PACKED_NAME, packed >> call::PACKED_FLAGS)
            }
            info => {
                let info = objects.slot(Address(info))?;
                (info.word_at(call::INFO_NAME)?, info.word_at(call::INFO_FLAGS)?)
            }
        };
        Some(Self { data, pc, name, flags })
    }

    /// The call that a frame is making. Its operand is the last, or has a block after it.
    pub fn before(objects: Objects<'_>, iseq: Bytecode, pc: Address) -> Option<Self> {
        let operands = objects.memory.bytes(pc - 2 * WORD, 2 * WORD)?;
        [WORD, 0].into_iter().find_map(|at| Self::read(objects, iseq, operands.pointer_at(at)?, pc))
    }

    /// The sites that are compiled as tail calls.
    pub fn tail_calls(objects: Objects<'_>, iseq: Bytecode) -> Vec<Self> {
        let start = iseq.start;
        let code =
            objects.memory.bytes(start, iseq.words.min(LONGEST_CODE) * WORD).unwrap_or_default();
        let site = |at| Self::read(objects, iseq, code.pointer_at(at)?, start + at + WORD);
        let sites = (0..code.len() as u64).step_by(WORD as usize).filter_map(site);
        sites.filter(|site| site.flags & objects.layout.tail_call_flag != 0).collect()
    }
}
