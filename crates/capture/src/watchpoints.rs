//! Hardware watchpoints, which report each write to a word without changing the target. They need
//! no more privilege than ptrace does.

use std::io;

use perf_event_open_sys::bindings::{PERF_RECORD_LOST, PERF_RECORD_SAMPLE};
use stackbraid_process::Process;
use stackbraid_snapshot::{Address, Fields, Pid, Registers};

use crate::Settings;
use crate::perf::{PerfEvent, Rings, online_cpus, unless_ended};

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

/// Watchpoints on a process's threads. New threads and forks inherit them; `exec` removes them.
pub struct Watchpoints {
    rings: Rings,
}

impl Watchpoints {
    /// Watches these addresses, each with its length.
    pub fn open(
        process: Process,
        settings: &Settings,
        places: &[(Address, u64)],
    ) -> io::Result<Self> {
        let (mut rings, cpus) = (Rings::default(), online_cpus()?);
        for tid in process.threads() {
            for (&cpu, &place) in
                cpus.iter().flat_map(|cpu| places.iter().map(move |place| (cpu, place)))
            {
                if let Some(event) = unless_ended(PerfEvent::watchpoint(settings, tid, cpu, place))?
                {
                    rings.add(cpu, event)?;
                }
            }
        }
        Ok(Self { rings })
    }

    /// Appends the writes since the last call, and says whether any were lost.
    pub fn collect(&mut self, writes: &mut Vec<Write>) -> bool {
        let mut lost = false;
        self.rings.drain(|kind, _, body| {
            lost |= kind == PERF_RECORD_LOST;
            writes.extend(parse(body).filter(|_| kind == PERF_RECORD_SAMPLE));
        });
        lost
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
