//! Following forks, execs, exits and mappings, as perf reports them.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::io;

use perf_event_open_sys::bindings::*;
use stackbraid_process::Mapping;
use stackbraid_snapshot::{Fields, Tid};

use crate::perf::{PerfEvent, Rings};
use crate::{Event, EventKind, Settings};

#[derive(Default)]
pub struct Tracking {
    rings: Rings,
    /// In order of time.
    events: VecDeque<Event>,
}

impl Tracking {
    pub fn follow(&mut self, settings: &Settings, tid: Tid, cpus: &[usize]) -> io::Result<()> {
        cpus.iter()
            .try_for_each(|&cpu| self.rings.add(cpu, PerfEvent::tracker(settings, tid, cpu)?))
    }

    /// Takes in what has been reported by now, and says whether anything was lost.
    pub fn collect(&mut self, settings: &Settings) -> bool {
        // A parent reports its forks even if they inherit nothing, and so will never report their end.
        let is_followed = |event: &Event| settings.subprocesses || event.pid == settings.root.0;
        let mut lost = false;
        self.rings.drain(|kind, misc, body| {
            lost |= kind == PERF_RECORD_LOST;
            self.events.extend(parse(kind, misc, body).filter(is_followed));
        });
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
