//! perf events, and the rings that they report through.

mod event;

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::{fs, io};

use stackbraid_snapshot::{Fields, Mapping};

pub use self::event::PerfEvent;
use crate::ring::PerfRing;

/// A ring of this size fits in the 516 KiB for each CPU that the kernel lets any user lock.
const RING_SIZE: usize = 256 << 10;

/// Threads can share a ring only through events that are bound to its CPU, so each thread has one
/// event for each CPU.
#[derive(Default)]
pub struct Rings {
    rings: BTreeMap<usize, (PerfEvent, PerfRing)>,
    sharers: Vec<PerfEvent>,
    records: Vec<u8>,
}

impl Rings {
    /// Gives an event its CPU's ring, and keeps it.
    pub fn add(&mut self, cpu: usize, event: PerfEvent) -> io::Result<&PerfEvent> {
        if let Some((owner, _)) = self.rings.get(&cpu) {
            event.share_ring(owner)?;
            self.sharers.push(event);
            Ok(&self.sharers[self.sharers.len() - 1])
        } else {
            // The kernel refuses a ring past the limit on locked memory as if it lacked a right.
            let ring =
                PerfRing::new(event.as_fd(), RING_SIZE).map_err(|error| match error.kind() {
                    io::ErrorKind::PermissionDenied => io::ErrorKind::OutOfMemory.into(),
                    _ => error,
                })?;
            Ok(&self.rings.entry(cpu).or_insert((event, ring)).0)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rings.is_empty()
    }

    /// Each CPU, with the event whose ring others may share.
    pub fn owners(&self) -> impl Iterator<Item = (usize, &PerfEvent)> {
        self.rings.iter().map(|(&cpu, (owner, _))| (cpu, owner))
    }

    /// Gives `take` the kind, the flags and the body of each record that waits. Says whether a ring was full.
    pub fn drain(&mut self, mut take: impl FnMut(u32, u32, &[u8])) -> bool {
        self.records.clear();
        let mut was_full = false;
        self.rings.values_mut().for_each(|(_, ring)| was_full |= ring.drain(&mut self.records));
        let mut rest = &self.records[..];
        while let Some(header) = rest.word_at(0)
            && let Some((record, after)) = rest.split_at_checked(((header >> 48) as usize).max(8))
        {
            take(header as u32, (header >> 32) as u32, &record[8..]);
            rest = after;
        }
        was_full
    }
}

/// The body of a `PERF_RECORD_MMAP2`.
pub fn parse_mapping(body: &[u8]) -> Option<Mapping> {
    let name = std::ffi::CStr::from_bytes_until_nul(body.get(64..)?).ok()?;
    let (start, (path, deleted)) = (body.pointer_at(8)?, Mapping::parse_name(name.to_bytes()));
    let (range, offset, inode) =
        (start..start + body.word_at(16)?, body.word_at(24)?, body.word_at(40)?);
    Some(Mapping { range, executable: true, offset, inode, path, deleted })
}

/// `None` if the thread that an event was opened on has ended, which is no failure.
pub fn unless_ended<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.raw_os_error() == Some(nix::libc::ESRCH) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Reads a list such as `0-3,8`.
pub fn online_cpus() -> io::Result<Vec<usize>> {
    let list = fs::read_to_string("/sys/devices/system/cpu/online")?;
    let ranges = list.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    Ok(ranges.flatten().collect())
}
