//! Following forks, execs, exits and mappings, as perf reports them.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use perf_event_open_sys::bindings::*;
use stackbraid_process::now_ns;
use stackbraid_snapshot::{Fields, Tid};

use crate::perf::{PerfEvent, Rings, parse_mapping};
use crate::{Event, EventKind, Settings};

/// Reports wake us this often on average, and for no longer than a burst at any higher rate.
const ALARM_EVERY_NS: u64 = 2_000_000;
const BURST_NS: u64 = 100 * ALARM_EVERY_NS;

pub struct Tracking {
    rings: Rings,
    alarm: Epoll,
    /// Each round that had reports puts this later.
    spent_until_ns: u64,
    /// In order of time.
    events: VecDeque<Event>,
}

/// An event whose threads have all ended stays readable, so only changes count.
fn on_change() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLET, 0)
}

impl Tracking {
    /// An urgent sample in `samples` sets off the alarm too.
    pub fn new(samples: BorrowedFd<'_>) -> io::Result<Self> {
        let (rings, events) = Default::default();
        let alarm = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        alarm.add(samples, on_change())?;
        Ok(Self { rings, alarm, spent_until_ns: 0, events })
    }

    pub fn follow(&mut self, settings: &Settings, tid: Tid, cpus: &[usize]) -> io::Result<()> {
        for &cpu in cpus {
            let tracker = self.rings.add(cpu, PerfEvent::tracker(settings, tid, cpu)?)?;
            self.alarm.add(tracker, on_change())?;
        }
        Ok(())
    }

    /// Readable once something has been reported, unless that has been so too often.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        (self.spent_until_ns < now_ns() + BURST_NS).then(|| self.alarm.0.as_fd())
    }

    /// Takes in what has been reported by now, and says whether anything was lost.
    pub fn collect(&mut self, settings: &Settings) -> bool {
        // A parent reports its forks even if they inherit nothing, and so will never report their end.
        let is_followed = |event: &Event| settings.subprocesses || event.pid == settings.root.0;
        let (mut lost, mut ready) = (false, [EpollEvent::empty(); 64]);
        while self.alarm.wait(&mut ready, EpollTimeout::ZERO) == Ok(ready.len()) {}
        let before = self.events.len();
        let was_full = self.rings.drain(|kind, misc, body| {
            lost |= kind == PERF_RECORD_LOST;
            self.events.extend(parse(kind, misc, body).filter(is_followed));
        });
        if self.events.len() > before && self.alarm().is_some() {
            self.spent_until_ns = self.spent_until_ns.max(now_ns()) + ALARM_EVERY_NS;
        }
        self.events.make_contiguous().sort_by_key(|event| event.time_ns);
        lost || was_full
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
        PERF_RECORD_MMAP2 => (4, EventKind::Mapped(parse_mapping(body)?)),
        _ => return None,
    };
    let time_ns = body.word_at(body.len().checked_sub(8)? as u64)?;
    Some(Event { pid: body.u32_at(0)?, tid: body.u32_at(tid_at)?, time_ns, kind })
}
