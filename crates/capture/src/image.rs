//! A copy of all the memory that a process has written to.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use memmap2::{Advice, MmapMut, MmapOptions};
use stackbraid_snapshot::{Address, Memory, PAGE_SIZE};

/// Room for a copy.
pub struct Room(MmapMut);

impl Room {
    /// In memory.
    pub fn in_memory(bytes: u64) -> io::Result<Self> {
        let map = MmapMut::map_anon(bytes as usize)?;
        let _ = map.advise(Advice::HugePage);
        Ok(Self::private(map))
    }

    /// In a file that only we can reach, whose pages the kernel can take back at any time.
    pub fn in_file(file: &File, bytes: u64) -> io::Result<Self> {
        // A disk that filled up later would end us with SIGBUS.
        nix::fcntl::posix_fallocate(file, 0, bytes as i64)?;
        // SAFETY: the file has no name, so nothing else changes or shortens it.
        let map = unsafe { MmapOptions::new().len(bytes as usize).map_mut(file)? };
        Ok(Self::private(map))
    }

    fn private(map: MmapMut) -> Self {
        // The target's strings must not end up in a core file of ours.
        let _ = map.advise(Advice::DontDump);
        Self(map)
    }

    /// Has the kernel provide its first `bytes` now, which takes longer than filling them.
    pub fn touch(&mut self, bytes: u64) {
        self.0[..bytes as usize].iter_mut().step_by(PAGE_SIZE as usize).for_each(|byte| *byte = 1);
    }

    /// All its bytes.
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// The copy, as memory.
pub struct Image {
    room: Room,
    /// The ranges that were copied, in order. They follow one another in the room.
    resident: Vec<Range<Address>>,
    offsets: Vec<usize>,
    /// What was not copied of these ranges had never been written to.
    zeroed: Vec<Range<Address>>,
    /// Code and constants are read from here, whenever they are needed.
    rest: Rc<dyn Memory>,
}

impl Image {
    /// `copied` and `zeroed` are in order of address.
    pub fn new(
        room: Room,
        copied: impl Iterator<Item = Range<Address>>,
        zeroed: Vec<Range<Address>>,
        rest: Rc<dyn Memory>,
    ) -> Self {
        let (mut resident, mut offsets, mut offset) = (Vec::<Range<Address>>::new(), Vec::new(), 0);
        for range in copied {
            match resident.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => {
                    resident.push(range.clone());
                    offsets.push(offset);
                }
            }
            offset += range.end.above(range.start) as usize;
        }
        Self { room, resident, offsets, zeroed, rest }
    }

    /// The ranges that it has at hand.
    pub fn resident(&self) -> &[Range<Address>] {
        &self.resident
    }
}

fn index_of(ranges: &[Range<Address>], at: Address) -> Option<usize> {
    let index = ranges.partition_point(|range| range.end <= at);
    (ranges.get(index)?.start <= at).then_some(index)
}

impl Memory for Image {
    fn lend(&self, at: Address) -> &[u8] {
        let Some(index) = index_of(&self.resident, at) else { return &[] };
        let range = &self.resident[index];
        &self.room.0[self.offsets[index]..]
            [at.above(range.start) as usize..range.end.above(range.start) as usize]
    }

    fn read_some(&self, start: Address, into: &mut [u8]) -> usize {
        let mut done = 0;
        while done < into.len() {
            let (at, rest) = (start + done as u64, &mut into[done..]);
            let (lent, in_page) =
                (self.lend(at), rest.len().min((at.page() + PAGE_SIZE).above(at) as usize));
            let length = if !lent.is_empty() {
                let length = lent.len().min(rest.len());
                rest[..length].copy_from_slice(&lent[..length]);
                length
            } else if index_of(&self.zeroed, at).is_some() {
                rest[..in_page].fill(0);
                in_page
            } else {
                self.rest.read_some(at, &mut rest[..in_page])
            };
            if length == 0 {
                break;
            }
            done += length;
        }
        done
    }
}
