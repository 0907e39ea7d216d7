//! Hardware watchpoints, which report each write to a word without changing the target. They need
//! no more privilege than ptrace does.
//!
//! None is ever inherited. The kernel swaps inherited events between related threads, and then
//! miscounts their debug registers: once anyone adds a watchpoint, `clone` may fail with ENOSPC.

use std::io;

use perf_event_open_sys::bindings::{PERF_RECORD_LOST, PERF_RECORD_SAMPLE};
use stackbraid_process::share_of_files_in_use;
use stackbraid_snapshot::{Address, Fields, Pid, Registers, Tid};

use crate::Privileges;
use crate::perf::{PerfEvent, Rings, online_cpus};

/// The rest of the limit on open files is left for libraries and debug information.
const OPEN_FILES_UP_TO: f64 = 0.7;

/// A write, reported once the instruction has run. Its value is not reported.
#[derive(Debug, Clone, Copy)]
pub struct Write {
    /// The process.
    pub pid: Pid,
    /// When, on the monotonic clock.
    pub time_ns: u64,
    /// The watched address.
    pub at: Address,
    /// The thread's registers just after it.
    pub registers: Registers,
}

/// Watches one word of one thread, until this is dropped or the thread calls `exec`.
pub struct Watchpoint(Vec<PerfEvent>);

impl Watchpoint {
    pub(crate) fn add(&mut self, event: PerfEvent) -> io::Result<()> {
        if share_of_files_in_use(&event) > OPEN_FILES_UP_TO {
            return Err(io::Error::other("so many threads need a higher `ulimit -n`"));
        }
        self.0.push(event);
        Ok(())
    }

    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }
}

/// Where the watchpoints of a recording report their writes.
#[derive(Default)]
pub struct Watchpoints {
    rings: Rings,
}

impl Watchpoints {
    /// Watches an address, with its length, on one thread.
    pub fn watch(&mut self, tid: Tid, place: (Address, u64)) -> io::Result<Watchpoint> {
        self.open(tid, place).map_err(with_cause)
    }

    fn open(&mut self, tid: Tid, place: (Address, u64)) -> io::Result<Watchpoint> {
        if self.rings.is_empty() {
            let mut rings = Rings::default();
            for cpu in online_cpus()? {
                rings.add(cpu, PerfEvent::ring_owner(cpu)?)?;
            }
            self.rings = rings;
        }
        let mut watchpoint = Watchpoint::new();
        for (cpu, owner) in self.rings.owners() {
            let event = PerfEvent::watchpoint(tid, cpu, place)?;
            event.share_ring(owner)?;
            watchpoint.add(event)?;
        }
        Ok(watchpoint)
    }

    /// Appends the writes since the last call, and says whether any were lost.
    pub fn collect(&mut self, writes: &mut Vec<Write>) -> bool {
        let mut lost = false;
        self.rings.drain(|kind, _, body| match kind {
            PERF_RECORD_SAMPLE => writes.extend(parse(body)),
            PERF_RECORD_LOST => lost = true,
            _ => {}
        });
        lost
    }
}

/// Puts the cause in the place of an error number that would mislead.
fn with_cause(error: io::Error) -> io::Error {
    // The thread has ended, which callers expect.
    if error.raw_os_error() == Some(nix::libc::ESRCH) {
        return error;
    }
    if PerfEvent::lacks_remove_on_exec() {
        return io::Error::other("they need Linux 5.13");
    }
    match Privileges::now().explain(&error) {
        Some(denial) => io::Error::other(format!("no permission for a perf event: {denial}")),
        None => error,
    }
}

/// The ids, the time, the address, the kind of registers, and the registers.
fn parse(body: &[u8]) -> Option<Write> {
    let registers = Registers::from_perf(body.get(32..)?);
    Some(Write {
        pid: body.u32_at(0)?,
        time_ns: body.word_at(8)?,
        at: body.pointer_at(16)?,
        registers,
    })
}
