//! What glibc's malloc holds (malloc/malloc.c). It is counted as `mallinfo2` counts it, from each
//! arena's lists of free chunks, which also tells how much of the free memory is resident.

use std::ops::Range;

use stackbraid_profile::holders::Malloc;
use stackbraid_snapshot::{Address, Fields, Memory, PAGE_SIZE, WORD};
use stackbraid_unwind::{Code, Object};

/// `struct malloc_state`, since glibc 2.27.
mod arena {
    pub const FAST_BINS: u64 = 16;
    pub const FAST_BIN_COUNT: u64 = 10;
    pub const TOP: u64 = 96;
    /// A bin is the head of a ring, laid out as if it were a chunk that began here.
    pub const BINS: u64 = 96;
    pub const BIN_COUNT: u64 = 127;
    pub const NEXT: u64 = 2160;
    pub const SYSTEM_MEMORY: u64 = 2184;
}

mod chunk {
    pub const SIZE: u64 = 8;
    pub const NEXT: u64 = 16;
    pub const PREVIOUS: u64 = 24;
    pub const FLAGS: u64 = 7;
    pub const IS_MMAPPED: u64 = 2;
    pub const SMALLEST: u64 = 32;
}

const MOST_ARENAS: usize = 4096;
/// No process has more memory than this.
const LARGEST: u64 = 1 << 44;

/// The allocator behind a process's `malloc`.
pub struct Allocator {
    pub(crate) name: String,
    pub(crate) malloc: Option<Malloc>,
    /// What it has given out in chunks of their own mapping, and is not resident.
    pub(crate) untouched_bytes: u64,
}

impl Allocator {
    /// `code` reads from a copy, which has the `resident` ranges at hand.
    pub fn of(code: &Code, resident: &[Range<Address>]) -> Self {
        let unknown = |name: &str| Self { name: name.to_owned(), malloc: None, untouched_bytes: 0 };
        let exporting = |name| code.objects().filter(move |object| object.export(name).is_some());
        let is_libc_or_loader = |object: &Object| {
            ["__libc_start_main", "_rtld_global"].iter().any(|name| object.export(name).is_some())
        };
        match exporting("malloc").find(|object| !is_libc_or_loader(object)) {
            Some(other) if other.export("mallctl").is_some() => return unknown("jemalloc"),
            Some(other) => return unknown(other.binary.module.file_name()),
            None => {}
        }
        let Some(glibc) = exporting("gnu_get_libc_version").next() else {
            return unknown(code.libc().name);
        };
        let copy = Chunks { memory: code.memory(), resident };
        let Some(arenas) = copy.arenas(glibc) else { return unknown("glibc") };
        let mut malloc = Malloc { arenas: arenas.len() as u64, ..Malloc::default() };
        for arena in arenas {
            copy.count_arena(arena, &mut malloc);
        }
        let mut untouched_bytes = 0;
        for chunk in copy.mapped_chunks() {
            malloc.in_use_bytes += chunk.end.above(chunk.start);
            untouched_bytes += chunk.end.above(chunk.start) - copy.resident_bytes(&chunk);
        }
        Self { name: "glibc".into(), malloc: Some(malloc), untouched_bytes }
    }
}

struct Chunks<'a> {
    memory: &'a dyn Memory,
    resident: &'a [Range<Address>],
}

impl Chunks<'_> {
    /// `main_arena` is not exported. It is the variable that is in a ring of arenas with sound bins.
    fn arenas(&self, glibc: &Object) -> Option<Vec<Address>> {
        let ranges = glibc.binary.data_ranges().filter(|range| range.end - range.start < 1 << 24);
        let variables = ranges.flat_map(|range| {
            (range.start.next_multiple_of(WORD)..range.end).step_by(WORD as usize)
        });
        variables.map(|offset| glibc.base + offset).find_map(|main| {
            let mut ring = vec![main];
            while ring.len() < MOST_ARENAS && self.is_arena(ring[ring.len() - 1]) {
                match self.memory.non_null(ring[ring.len() - 1] + arena::NEXT)? {
                    next if next == main => return Some(ring),
                    next => ring.push(next),
                }
            }
            None
        })
    }

    fn bins(arena: Address) -> impl Iterator<Item = Address> {
        (0..arena::BIN_COUNT).map(move |index| arena + arena::BINS + index * 2 * WORD)
    }

    fn is_arena(&self, at: Address) -> bool {
        let is_sound = |&bin: &Address| {
            let first = self.memory.pointer(bin + chunk::NEXT);
            first.and_then(|first| self.memory.pointer(first + chunk::PREVIOUS)) == Some(bin)
        };
        // A thread may have been stopped while it changed a bin.
        self.memory.word(at + arena::SYSTEM_MEMORY).is_some_and(|bytes| bytes < LARGEST)
            && Self::bins(at).filter(|bin| !is_sound(bin)).nth(2).is_none()
    }

    fn count_arena(&self, arena: Address, malloc: &mut Malloc) {
        let pointer = |at| self.memory.pointer(at).unwrap_or_default();
        let total = pointer(arena + arena::SYSTEM_MEMORY).0;
        let mut left = total;
        // No list is followed for longer than the arena has bytes.
        let mut count = |at: Address| {
            let size = pointer(at + chunk::SIZE).0 & !chunk::FLAGS;
            let is_chunk = (chunk::SMALLEST..=left).contains(&size);
            if is_chunk {
                left -= size;
                malloc.free_resident_bytes += self.resident_bytes(&(at..at + size));
            }
            is_chunk
        };
        count(pointer(arena + arena::TOP));
        for bin in Self::bins(arena) {
            let (mut previous, mut at) = (bin, pointer(bin + chunk::NEXT));
            while at != bin && pointer(at + chunk::PREVIOUS) == previous && count(at) {
                (previous, at) = (at, pointer(at + chunk::NEXT));
            }
        }
        for index in 0..arena::FAST_BIN_COUNT {
            let size = chunk::SMALLEST + index * 2 * WORD;
            let fits = |&at: &Address| pointer(at + chunk::SIZE).0 & !chunk::FLAGS == size;
            let mut next = pointer(arena + arena::FAST_BINS + index * WORD).non_null();
            while let Some(at) = next.filter(|&at| count(at)) {
                // Since glibc 2.32, a link is mixed with its own address.
                let link = pointer(at + chunk::NEXT);
                next = [Address(link.0 ^ (at + chunk::NEXT).0 >> 12), link].into_iter().find(fits);
            }
        }
        malloc.free_bytes += total - left;
        malloc.in_use_bytes += left;
    }

    /// Large chunks have a mapping of their own, and are in no list. Their header gives them away.
    fn mapped_chunks(&self) -> Vec<Range<Address>> {
        let mut chunks: Vec<Range<Address>> = Vec::new();
        for range in self.resident {
            let mut at = chunks.last().map_or(range.start, |last| last.end.max(range.start));
            while at < range.end {
                let header = self.memory.lend(at);
                let size = header.word_at(chunk::SIZE).unwrap_or(0) ^ chunk::IS_MMAPPED;
                let is_chunk = header.word_at(0) == Some(0)
                    && size.is_multiple_of(PAGE_SIZE)
                    && (PAGE_SIZE..LARGEST).contains(&size)
                    && self.memory.word(at + size - WORD).is_some();
                if is_chunk {
                    chunks.push(at..at + size);
                }
                at = at + if is_chunk { size } else { PAGE_SIZE };
            }
        }
        chunks
    }

    fn resident_bytes(&self, of: &Range<Address>) -> u64 {
        let first = self.resident.partition_point(|range| range.end <= of.start);
        let overlapping = self.resident[first..].iter().take_while(|range| range.start < of.end);
        overlapping.map(|range| range.end.min(of.end).above(range.start.max(of.start))).sum()
    }
}
