//! Reading a real process whose memory has been damaged at random, for the fuzzer and the tests.
//! Bytes that are random throughout would fail the first check, and reach no further.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;

use stackbraid_process::CoreDump;
use stackbraid_profile::Inspection;
use stackbraid_program::{Error, Loader, Program};
use stackbraid_snapshot::{Address, Fields, Memory, PAGE_SIZE, WORD};
use stackbraid_symbols::DebugInfo;

use crate::core_dump::open_core;
use crate::stacks::{InspectOptions, Inspector};

/// A fault is the number of reads before it, its kind, a place in that read, and a value.
const FAULT_SIZE: usize = 16;

/// A core file, with all the files that it maps.
pub struct Dump {
    core: Rc<CoreDump>,
    program: Program,
}

impl Dump {
    /// Opens one.
    pub fn open(path: &Path) -> Result<Self, Error> {
        open_core(path, &mut Loader::default()).map(|(core, program)| Self { core, program })
    }

    /// Reads its stacks and its collector, with the faults that these bytes describe.
    pub fn read_with_faults(&self, faults: &[u8]) -> Inspection {
        let memory = Rc::new(Damaged {
            core: Rc::clone(&self.core),
            faults: RefCell::new(faults.as_chunks().0.iter().rev().copied().collect()),
            reads: Cell::new(0),
            refuses_pages: self.program.version().is_some_and(|runtime| runtime.name == "dotnet"),
            words: RefCell::default(),
        });
        let mut program = self.program.with_memory(Rc::<Damaged>::clone(&memory));
        let options = InspectOptions { fibers: true, locals: true, ..InspectOptions::default() };
        let inspection = Inspector::new(options, DebugInfo::new(Vec::new())).dumped(
            &self.core,
            &*memory,
            &mut program,
        );
        _ = program.heap_figures();
        inspection
    }
}

/// Damages words as they are read, so that every fault is in something that we look at.
struct Damaged {
    core: Rc<CoreDump>,
    /// The next one is last.
    faults: RefCell<Vec<[u8; FAULT_SIZE]>>,
    /// How many there have been since the last fault.
    reads: Cell<u8>,
    /// .NET is read by whole pages where it can be, in which a fault would seldom hit a field.
    refuses_pages: bool,
    words: RefCell<Vec<(Address, u64)>>,
}

impl Damaged {
    fn damage(&self, at: Address, length: usize) -> Option<(Address, u64)> {
        let reads = self.reads.replace(self.reads.get().saturating_add(1));
        let fault = self.faults.borrow_mut().pop_if(|fault| fault[0] <= reads)?;
        self.reads.set(0);
        let place = at + (u64::from(fault.u32_at(4)?).checked_rem(length as u64)? & !3);
        let (old, value) = (self.core.word(place)?, fault.word_at(8)?);
        let new = match fault[1] % 6 {
            0 => value,
            1 => old ^ 1 << (value % 64),
            2 => old.wrapping_add_signed(i64::from(value as i8) * WORD as i64),
            3 => u64::MAX >> (value % 64),
            // A link to itself, or to something else that is live.
            4 => (at - value % 8 * WORD).0,
            _ => self.words.borrow().last()?.0.0,
        };
        Some((place, new))
    }
}

impl Memory for Damaged {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        if self.refuses_pages && into.len() as u64 == PAGE_SIZE {
            return 0;
        }
        let length = self.core.read_some(at, into);
        let new = self.damage(at, length);
        self.words.borrow_mut().extend(new);
        for &(place, word) in self.words.borrow().iter() {
            let bytes = into[..length].iter_mut().skip(place.above(at) as usize);
            bytes.zip(word.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        length
    }
}
