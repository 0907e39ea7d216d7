//! From a position in bytecode to its line.

use stackbraid_snapshot::{Fields, WORD};

use crate::object::Objects;

/// Larger bytecode gets no lines.
const MAX_WORDS: u64 = 1 << 21;

/// Ruby's index is a bit for each position, with counts that say how many bits come before. The
/// first positions have a 7-bit count each; the rest come in blocks.
const IMMEDIATE_POSITIONS: u64 = 54;
const COUNTS_IN_A_WORD: u64 = 9;
const IMMEDIATE_SIZE: u64 = 48;
const BLOCK_POSITIONS: u64 = 512;
const BLOCK_SIZE: u64 = 80;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lines {
    lines: Vec<u32>,
    index: Vec<u8>,
}

impl Lines {
    /// Of the iseq that has this body.
    pub fn read(Objects { memory, layout }: Objects<'_>, body: &[u8]) -> Option<Self> {
        let words = u64::from(body.u32_at(layout.iseq_size)?);
        let count = u64::from(body.u32_at(layout.iseq_info_count)?);
        if words > MAX_WORDS || count > words {
            return Some(Self::default());
        }
        let entries = memory
            .bytes(body.pointer_at(layout.iseq_info)?, count * layout.iseq_info_entry_size)?;
        let lines = entries
            .chunks_exact(layout.iseq_info_entry_size as usize)
            .filter_map(|entry| entry.u32_at(0))
            .collect();
        let size = words.min(IMMEDIATE_POSITIONS).div_ceil(COUNTS_IN_A_WORD) * WORD
            + words.saturating_sub(IMMEDIATE_POSITIONS).div_ceil(BLOCK_POSITIONS) * BLOCK_SIZE;
        let index = if count > 1 {
            memory.bytes(body.pointer_at(layout.iseq_info_index)?, size)?
        } else {
            Vec::new()
        };
        Some(Self { lines, index })
    }

    pub fn size(&self) -> usize {
        size_of_val(&self.lines[..]) + self.index.len()
    }

    pub fn at(&self, position: u64) -> Option<u32> {
        let entry =
            if self.lines.len() == 1 { 0 } else { self.entries_up_to(position)?.checked_sub(1)? };
        self.lines.get(entry as usize).copied().filter(|&line| line as i32 > 0)
    }

    fn entries_up_to(&self, position: u64) -> Option<u64> {
        let Some(position) = position.checked_sub(IMMEDIATE_POSITIONS) else {
            let counts = self.index.word_at(position / COUNTS_IN_A_WORD * WORD)?;
            return Some(counts >> (position % COUNTS_IN_A_WORD * 7) & 0x7f);
        };
        let block = self
            .index
            .get((IMMEDIATE_SIZE + position / BLOCK_POSITIONS * BLOCK_SIZE) as usize..)?;
        let (word, bit) = (position % BLOCK_POSITIONS / 64, position % 64);
        let in_earlier_words =
            if word == 0 { 0 } else { block.word_at(WORD)? >> ((word - 1) * 9) & 0x1ff };
        let in_this_word = (block.word_at((2 + word) * WORD)? << (63 - bit)).count_ones();
        Some(u64::from(block.u32_at(0)?) + in_earlier_words + u64::from(in_this_word))
    }
}
