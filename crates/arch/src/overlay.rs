//! The target's memory as interpreted code sees it: with a private copy of each page that it writes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Address, Fault, Memory, PAGE_SIZE};

/// No CPU has so many bits in an address, so no target has memory from here up.
pub const PRIVATE: u64 = 0x5b00_0000_0000_0000;
const RECENT_PAGES: usize = 256;

type Bytes = [u8; PAGE_SIZE as usize];

/// A read of the target's data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// Where.
    pub at: Address,
    /// How many bytes.
    pub size: u64,
    /// Up to the first eight of them.
    pub value: u64,
}

#[derive(Clone, Copy)]
enum Page<'a> {
    /// The memory has it at hand.
    Lent(&'a Bytes),
    /// An index into [`Overlay::copies`].
    Copied(usize),
}

pub struct Overlay<'a> {
    memory: &'a dyn Memory,
    copies: Vec<Bytes>,
    copied: FxHashMap<Address, usize>,
    /// Spares most accesses the search for their page.
    recent: Box<[Option<(Address, Page<'a>)>; RECENT_PAGES]>,
    /// Pages in these ranges begin as zeros, whatever the target has there.
    pub stacks: Vec<Range<Address>>,
    /// What instructions have read of the target; `None` if that is not kept.
    pub loads: Option<Vec<Load>>,
}

fn recent_index(at: Address) -> usize {
    (at.0 / PAGE_SIZE) as usize % RECENT_PAGES
}

fn offset(at: Address) -> usize {
    (at.0 % PAGE_SIZE) as usize
}

impl<'a> Overlay<'a> {
    pub fn new(memory: &'a dyn Memory, stack: Range<Address>) -> Self {
        let (copies, copied, recent) = (Vec::new(), FxHashMap::default(), Box::new([None; _]));
        Self { memory, copies, copied, recent, stacks: vec![stack], loads: Some(Vec::new()) }
    }

    pub fn add_page(&mut self, at: Address, bytes: Bytes) -> usize {
        let index = self.copies.len();
        self.copies.push(bytes);
        self.copied.insert(at.page(), index);
        self.recent[recent_index(at)] = Some((at.page(), Page::Copied(index)));
        index
    }

    #[inline(always)]
    fn page(&mut self, at: Address) -> Result<Page<'a>, Fault> {
        match self.recent[recent_index(at)] {
            Some((start, page)) if start == at.page() => Ok(page),
            _ => self.find_page(at),
        }
    }

    #[cold]
    fn find_page(&mut self, at: Address) -> Result<Page<'a>, Fault> {
        let page = if let Some(&index) = self.copied.get(&at.page()) {
            Page::Copied(index)
        } else if self.stacks.iter().any(|stack| stack.contains(&at)) {
            Page::Copied(self.add_page(at, [0; _]))
        } else if let Some(bytes) = self.memory.lend(at.page()).first_chunk() {
            Page::Lent(bytes)
        } else {
            let mut bytes = [0; _];
            self.memory.read(at.page(), &mut bytes).ok_or(Fault::Unreadable(at))?;
            Page::Copied(self.add_page(at, bytes))
        };
        self.recent[recent_index(at)] = Some((at.page(), page));
        Ok(page)
    }

    #[inline(always)]
    fn readable(&mut self, at: Address) -> Result<&[u8], Fault> {
        Ok(match self.page(at)? {
            Page::Lent(bytes) => &bytes[offset(at)..],
            Page::Copied(index) => &self.copies[index][offset(at)..],
        })
    }

    #[inline(always)]
    fn writable(&mut self, at: Address) -> Result<&mut [u8], Fault> {
        let index = match self.page(at)? {
            Page::Lent(bytes) => self.add_page(at, *bytes),
            Page::Copied(index) => index,
        };
        Ok(&mut self.copies[index][offset(at)..])
    }

    pub fn read(&mut self, at: Address, into: &mut [u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < into.len() {
            let page = self.readable(at + done as u64)?;
            let length = page.len().min(into.len() - done);
            into[done..][..length].copy_from_slice(&page[..length]);
            done += length;
        }
        Ok(())
    }

    pub fn write(&mut self, at: Address, bytes: &[u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < bytes.len() {
            let page = self.writable(at + done as u64)?;
            let length = page.len().min(bytes.len() - done);
            page[..length].copy_from_slice(&bytes[done..][..length]);
            done += length;
        }
        Ok(())
    }

    /// Reads up to 16 bytes for an instruction.
    pub fn load_wide(&mut self, at: Address, size: usize) -> Result<u128, Fault> {
        let mut bytes = [0; 16];
        self.read(at, &mut bytes[..size])?;
        let value = u128::from_le_bytes(bytes);
        self.note(Load { at, size: size as u64, value: value as u64 });
        Ok(value)
    }

    /// Reads an integer with the bits of `mask` for an instruction.
    #[inline(always)]
    pub fn load(&mut self, at: Address, mask: u64) -> Result<u64, Fault> {
        let value = self.integer(at, mask)?;
        if self.loads.is_some() {
            self.note(Load { at, size: (mask.count_ones() / 8).into(), value });
        }
        Ok(value)
    }

    fn note(&mut self, load: Load) {
        if let Some(loads) = &mut self.loads
            && load.at.0 < PRIVATE
        {
            loads.push(load);
        }
    }

    #[inline(always)]
    fn integer(&mut self, at: Address, mask: u64) -> Result<u64, Fault> {
        if let Some(word) = self.readable(at)?.first_chunk() {
            return Ok(u64::from_le_bytes(*word) & mask);
        }
        let mut word = [0; 8];
        self.read(at, &mut word[..mask.count_ones() as usize / 8])?;
        Ok(u64::from_le_bytes(word))
    }

    /// Writes an integer with the bits of `mask`.
    #[inline(always)]
    pub fn store(&mut self, at: Address, mask: u64, value: u64) -> Result<(), Fault> {
        if let Some(word) = self.writable(at)?.first_chunk_mut() {
            *word = (u64::from_le_bytes(*word) & !mask | value & mask).to_le_bytes();
            return Ok(());
        }
        self.write(at, &value.to_le_bytes()[..mask.count_ones() as usize / 8])
    }
}
