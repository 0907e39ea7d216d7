//! Sampling a thread that must not be stopped, where perf events are allowed. The kernel copies only
//! registers and the native stack, so this serves a process that has no runtime.

use std::collections::VecDeque;
use std::io;

use perf_event_open_sys::bindings::{PERF_RECORD_MMAP2, PERF_RECORD_SAMPLE};
use stackbraid_arch::kernel::PERF_REGISTERS;
use stackbraid_process::{Process, now_ns};
use stackbraid_snapshot::{Fields, Mapping, Registers, Snapshot, Tid, WORD};

use crate::Libraries;
use crate::perf::{PerfEvent, Rings, parse_mapping};
use crate::ticks::out_of_step;

/// A deeper stack is cut off at its root end.
const STACK_BYTES: u32 = 32 << 10;

enum Record {
    Listing(Vec<Mapping>),
    Mapped(Mapping),
    /// With the index of its timer.
    Sample(usize, Box<Snapshot>),
}

pub struct Timer {
    ring: Rings,
    /// What was mapped when it was opened, until that has been collected.
    listing: Option<(u64, Record)>,
    samples: VecDeque<Snapshot>,
    /// Without a privilege, no sample is taken while the thread is in the kernel.
    pub sees_kernel: bool,
    pub period_ns: u64,
}

impl Timer {
    pub fn open(tid: Tid, period_ns: u64) -> io::Result<Self> {
        let period_ns = out_of_step(period_ns);
        let open = |sees_kernel| {
            let mut ring = Rings::default();
            ring.add(0, PerfEvent::stack_clock(tid, period_ns, STACK_BYTES, sees_kernel)?)?;
            let listing = Some((now_ns(), Record::Listing(Process(tid).mappings()?)));
            Ok(Self { ring, listing, samples: VecDeque::new(), sees_kernel, period_ns })
        };
        open(true).or_else(|_: io::Error| open(false))
    }

    /// The next sample that [`collect`] has found.
    pub fn next(&mut self) -> Option<Snapshot> {
        self.samples.pop_front()
    }
}

/// Takes in what the timers of one process have reported. One thread may run code that another has
/// mapped, so all their records are put in order of time.
pub fn collect<'a>(timers: impl Iterator<Item = &'a mut Timer>, libraries: &mut Libraries) {
    let (mut timers, mut records): (Vec<_>, Vec<_>) = (timers.collect(), Vec::new());
    for (index, timer) in timers.iter_mut().enumerate() {
        records.extend(timer.listing.take());
        timer.ring.drain(|kind, _, body| {
            records.extend(match kind {
                PERF_RECORD_SAMPLE => {
                    let sample = body.get(WORD as usize..).and_then(parse);
                    body.word_at(0)
                        .zip(sample.map(|sample| Record::Sample(index, Box::new(sample))))
                }
                PERF_RECORD_MMAP2 => {
                    let time_ns = body.last_chunk().copied().map(u64::from_le_bytes);
                    time_ns.zip(parse_mapping(body).map(Record::Mapped))
                }
                _ => None,
            })
        });
    }
    records.sort_by_key(|&(time_ns, _)| time_ns);
    for (time_ns, record) in records {
        match record {
            Record::Listing(mappings) => libraries.list(mappings, time_ns, false),
            Record::Mapped(mapping) => libraries.reported(mapping, time_ns),
            Record::Sample(index, sample) => {
                timers[index]
                    .samples
                    .push_back(Snapshot { code: libraries.known(&sample), ..*sample });
            }
        }
    }
}

/// The kind of registers, the registers, the room for the stack, the stack, and how much of it is filled.
fn parse(body: &[u8]) -> Option<Snapshot> {
    let (registers, rest) =
        body.get(WORD as usize..)?.split_at_checked(PERF_REGISTERS.count_ones() as usize * 8)?;
    let filled = rest.word_at(WORD + rest.word_at(0)?)?;
    let mut snapshot =
        Snapshot { registers: Registers::from_perf(registers), ..Snapshot::default() };
    snapshot.memory.insert(snapshot.registers.sp(), rest[WORD as usize..].get(..filled as usize)?);
    Some(snapshot)
}
