//! Sampling a thread that must not be stopped, where perf events are allowed. The kernel copies only
//! registers and the native stack, so this serves a process that has no runtime.

use std::collections::VecDeque;
use std::io;

use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use stackbraid_arch::kernel::PERF_REGISTERS;
use stackbraid_snapshot::{Fields, Registers, Snapshot, Tid, WORD};

use crate::perf::{PerfEvent, Rings};
use crate::ticks::out_of_step;

/// A deeper stack is cut off at its root end.
const STACK_BYTES: u32 = 32 << 10;

pub struct Timer {
    ring: Rings,
    samples: VecDeque<Vec<u8>>,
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
            Ok(Self { ring, samples: VecDeque::new(), sees_kernel, period_ns })
        };
        open(true).or_else(|_: io::Error| open(false))
    }

    /// Takes the next sample that waits.
    pub fn next(&mut self) -> Option<Snapshot> {
        if self.samples.is_empty() {
            self.ring.drain(|kind, _, body| {
                if kind == PERF_RECORD_SAMPLE {
                    self.samples.push_back(body.to_vec());
                }
            });
        }
        parse(&self.samples.pop_front()?)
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
