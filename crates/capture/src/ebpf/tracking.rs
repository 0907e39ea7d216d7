//! Following forks, execs, exits and mappings, as perf reports them.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CStr;
use std::io;
use std::os::fd::AsFd;

use perf_event_open_sys::bindings::*;
use stackbraid_process::Mapping;
use stackbraid_snapshot::{Fields, Tid};

use super::perf::PerfEvent;
use super::ring::PerfRing;
use crate::{Event, EventKind, Settings};

/// Well within the 516 KiB for each CPU that the kernel lets any user lock.
const RING_PAGES: usize = 32;

/// An inherited event can have a ring only if it is bound to a CPU, so each thread has one event
/// for each CPU, and those of a CPU share a ring.
#[derive(Default)]
pub struct Tracking {
    rings: BTreeMap<usize, (PerfEvent, PerfRing)>,
    sharers: Vec<PerfEvent>,
    /// In order of time.
    events: VecDeque<Event>,
    records: Vec<u8>,
}

impl Tracking {
    pub fn follow(&mut self, settings: &Settings, tid: Tid, cpus: &[usize]) -> io::Result<()> {
        for &cpu in cpus {
            let event = PerfEvent::tracker(settings, tid, cpu)?;
            if let Some((owner, _)) = self.rings.get(&cpu) {
                event.share_ring(owner)?;
                self.sharers.push(event);
            } else {
                // The kernel refuses a ring past the limit on locked memory as if it lacked a right.
                let ring = PerfRing::new(event.as_fd(), RING_PAGES).map_err(|error| match error
                    .kind()
                {
                    io::ErrorKind::PermissionDenied => io::ErrorKind::OutOfMemory.into(),
                    _ => error,
                })?;
                self.rings.insert(cpu, (event, ring));
            }
        }
        Ok(())
    }

    /// Takes in what has been reported by now, and says whether anything was lost.
    pub fn collect(&mut self) -> bool {
        self.records.clear();
        self.rings.values_mut().for_each(|(_, ring)| ring.drain(&mut self.records));
        let (mut rest, mut lost) = (&self.records[..], false);
        while let Some(header) = rest.word_at(0)
            && let Some((record, after)) = rest.split_at_checked(((header >> 48) as usize).max(8))
        {
            lost |= header as u32 == PERF_RECORD_LOST;
            self.events.extend(parse(header as u32, (header >> 32) as u32, &record[8..]));
            rest = after;
        }
        self.events.make_contiguous().sort_by_key(|event| event.time_ns);
        lost
    }

    /// The next event, if it happened by `time_ns`.
    pub fn next_by(&mut self, time_ns: u64) -> Option<Event> {
        self.events.pop_front_if(|event| event.time_ns <= time_ns)
    }
}

fn parse(kind: u32, misc: u32, body: &[u8]) -> Option<Event> {
    let text = |at: usize| Some(CStr::from_bytes_until_nul(body.get(at..)?).ok()?.to_bytes());
    let (tid_at, kind) = match kind {
        PERF_RECORD_FORK => (8, EventKind::Started { parent: body.u32_at(4)? }),
        PERF_RECORD_EXIT => (8, EventKind::Ended),
        PERF_RECORD_COMM if misc & PERF_RECORD_MISC_COMM_EXEC != 0 => (4, EventKind::Exec),
        PERF_RECORD_COMM => (4, EventKind::Renamed(String::from_utf8_lossy(text(8)?).into_owned())),
        PERF_RECORD_MMAP2 => {
            let (start, (path, deleted)) = (body.pointer_at(8)?, Mapping::parse_name(text(64)?));
            let (range, offset, inode) =
                (start..start + body.word_at(16)?, body.word_at(24)?, body.word_at(40)?);
            (
                4,
                EventKind::Mapped(Mapping {
                    range,
                    executable: true,
                    offset,
                    inode,
                    path,
                    deleted,
                }),
            )
        }
        _ => return None,
    };
    let time_ns = body.word_at(body.len().checked_sub(8)? as u64)?;
    Some(Event { pid: body.u32_at(0)?, tid: body.u32_at(tid_at)?, time_ns, kind })
}
