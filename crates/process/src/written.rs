//! The pages that a process may have written to, by `/proc/PID/pagemap`, and reading them.

use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use stackbraid_snapshot::Address;

use crate::{Mapping, Process};

const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const EXCLUSIVE: u64 = 1 << 56;
/// A library's variables are copied whole, as those that are not present are no zeros.
const LARGEST_DATA: u64 = 16 << 20;
const ENTRIES_AT_ONCE: usize = 1 << 14;
/// No run is longer than this, so that a copy can be given up between two.
const LONGEST_RUN: u64 = 4 << 20;

/// Pages that follow one another.
#[derive(Debug, Clone)]
pub struct Run {
    /// Their addresses.
    pub range: Range<Address>,
    /// A fork may have the same pages.
    is_shared: bool,
}

impl Run {
    /// Its size in bytes.
    pub fn length(&self) -> u64 {
        self.range.end.above(self.range.start)
    }
}

/// A process's private, writable memory.
pub struct Written {
    process: Process,
    memory: File,
    /// The pages that are present or swapped out, in order.
    pub runs: Vec<Run>,
    /// The mappings whose other pages are zeros.
    pub anonymous: Vec<Range<Address>>,
}

impl Written {
    /// Lists the pages as they are now.
    pub fn of(process: Process) -> io::Result<Self> {
        let (pagemap, memory) = (
            File::open(process.living().path("pagemap"))?,
            File::open(process.living().path("mem"))?,
        );
        let mut written = Self { process, memory, runs: Vec::new(), anonymous: Vec::new() };
        let (mut entries, page) = (vec![[0; 8]; ENTRIES_AT_ONCE], crate::page_size());
        for line in fs::read(process.living().path("maps"))?.split(|&byte| byte == b'\n') {
            let permissions = line.split(|&byte| byte == b' ').nth(1);
            let (Some(mapping), Some([b'r', b'w', _, b'p'])) = (Mapping::parse(line), permissions)
            else {
                continue;
            };
            let is_whole = mapping.inode != 0 && mapping.length() <= LARGEST_DATA;
            if mapping.inode == 0 {
                written.anonymous.push(mapping.range.clone());
            }
            let mut at = mapping.range.start;
            while at < mapping.range.end {
                let count = ENTRIES_AT_ONCE.min((mapping.range.end.above(at) / page) as usize);
                pagemap.read_exact_at(entries[..count].as_flattened_mut(), at.0 / page * 8)?;
                for entry in entries[..count].iter().map(|&entry| u64::from_le_bytes(entry)) {
                    if is_whole || entry & (PRESENT | SWAPPED) != 0 {
                        written.add(at..at + page, entry & EXCLUSIVE == 0);
                    }
                    at = at + page;
                }
            }
        }
        Ok(written)
    }

    fn add(&mut self, page: Range<Address>, is_shared: bool) {
        match self.runs.last_mut() {
            Some(run)
                if (run.range.end, run.is_shared) == (page.start, is_shared)
                    && run.length() < LONGEST_RUN =>
            {
                run.range.end = page.end;
            }
            _ => self.runs.push(Run { range: page, is_shared }),
        }
    }

    /// The size of all runs.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::length).sum()
    }

    /// Reads a run. What can't be read, such as a device's memory, becomes zeros.
    pub fn read(&self, run: &Run, into: &mut [u8]) -> io::Result<()> {
        // `process_vm_readv` is faster, but it pins pages, and the kernel then gives the process its
        // own copy of each that it shares with a fork. A preloaded worker would double in size.
        let read = if run.is_shared {
            self.memory.read_at(into, run.range.start.0)
        } else {
            let remote = RemoteIoVec { base: run.range.start.0 as usize, len: into.len() };
            let pid = nix::unistd::Pid::from_raw(self.process.living_thread() as i32);
            process_vm_readv(pid, &mut [IoSliceMut::new(into)], &[remote]).map_err(io::Error::from)
        };
        match read.unwrap_or(0) {
            length if length < into.len() && self.process.memory().is_gone() => {
                Err(io::Error::other("it has exited"))
            }
            length => {
                into[length..].fill(0);
                Ok(())
            }
        }
    }
}
