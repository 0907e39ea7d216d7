//! What the collector has recorded of its last collection of each kind: `GCMemoryInfo`.

use stackbraid_arch::{Interpreter, Load};
use stackbraid_profile::Collection;
use stackbraid_runtime::Unsupported;
use stackbraid_snapshot::{Address, Fields, Memory, WORD};

use super::accessors::{Accessors, TICK_NS, call};

/// Offsets in the object `GCMemoryInfoData`.
pub const INDEX: u64 = 0x50;
pub const GENERATION: u64 = 0x58;
pub const COMPACTED: u64 = 0x60;
pub const CONCURRENT: u64 = 0x61;
pub const GENERATION_INFO: u64 = 0x68;
const PAUSES: u64 = 0x108;
const SIZE: usize = 0x118;

pub const OLDEST_GENERATION: u32 = 2;

/// `System.GCKind`
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Any,
    /// Of generation 0 or 1.
    Ephemeral,
    FullBlocking,
    Background,
}

/// A `GCMemoryInfoData`.
#[derive(PartialEq, Eq)]
pub struct Record([u8; SIZE]);

impl Record {
    pub fn read(
        accessors: &Accessors,
        interpreter: &mut Interpreter<'_>,
        kind: Kind,
    ) -> Result<Self, Unsupported> {
        let (object, mut bytes) = (Interpreter::SCRATCH, [0; SIZE]);
        interpreter.add_page(object);
        call(interpreter, accessors.memory_info, &[object.0, kind as u64])?;
        interpreter.peek(object, &mut bytes).or(Err(Unsupported::CollectorState))?;
        Ok(Self(bytes))
    }

    /// The collector has two records of background collections, which it fills in turn. This is the
    /// one that was not just read: that of the one under way, or else of the last but one.
    pub fn other_background(
        accessors: &Accessors,
        interpreter: &mut Interpreter<'_>,
    ) -> Option<Self> {
        // Its first 32-bit variable, whether one is running or which is next, chooses between them.
        let choice = *interpreter.loads().iter().find(|load| load.size == 4)?;
        interpreter.poke(choice.at, &[u8::from(choice.value == 0)]).ok()?;
        Self::read(accessors, interpreter, Kind::Background).ok()
    }

    /// Where the collector keeps the field that the record has at `offset`. A changed copy shows it.
    pub fn find_field(
        accessors: &Accessors,
        memory: &dyn Memory,
        kind: Kind,
        offset: u64,
    ) -> Option<(Address, u64)> {
        let mut interpreter = Interpreter::new(memory, Address::NULL);
        Self::read(accessors, &mut interpreter, kind).ok()?;
        let is_it = |load: &&Load| {
            const MARKER: u8 = 0x5e;
            let mut interpreter = Interpreter::new(memory, Address::NULL);
            let marker = u64::from(MARKER).to_le_bytes();
            // The true value may be the marker, so a second one must come through too.
            [marker, marker.map(|byte| byte >> 1)].iter().all(|marker| {
                interpreter.poke(load.at, &marker[..load.size as usize]).is_ok()
                    && Self::read(accessors, &mut interpreter, kind)
                        .is_ok_and(|record| record.byte(offset) == marker[0])
            })
        };
        let mut fields = interpreter.loads().iter().rev().filter(|load| load.size <= WORD);
        fields.find(is_it).map(|load| (load.at, load.size))
    }

    pub fn word(&self, offset: u64) -> u64 {
        self.0.word_at(offset).unwrap_or(0)
    }

    pub fn byte(&self, offset: u64) -> u8 {
        self.0[offset as usize]
    }

    /// A background collection pauses twice.
    pub fn pauses_ns(&self) -> [u64; 2] {
        [PAUSES, PAUSES + WORD].map(|at| self.word(at).saturating_mul(TICK_NS))
    }

    /// Its collection, which has ended by this time.
    pub fn collection(&self, end_ns: u64) -> Collection {
        let pauses = self.pauses_ns();
        let count = 1 + usize::from(self.byte(CONCURRENT) != 0);
        collection(self.word(INDEX), self.byte(GENERATION).into(), &pauses[..count], end_ns)
    }
}

pub fn collection(index: u64, generation: u32, pauses_ns: &[u64], end_ns: u64) -> Collection {
    let pause_ns = pauses_ns.iter().copied().fold(0, u64::saturating_add);
    Collection {
        count: index,
        collections: 1,
        start_ns: end_ns.saturating_sub(pause_ns),
        pauses: pauses_ns.len() as u64,
        pause_ns,
        longest_pause_ns: pauses_ns.iter().copied().max().unwrap_or(0),
        major: generation == OLDEST_GENERATION,
        generation: Some(generation),
        ..Collection::default()
    }
}
