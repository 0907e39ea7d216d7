//! Copying all that a process has written to, as it was at one instant.

use std::io;
use std::time::{Duration, Instant};

use stackbraid_process::{Process, Sleep, ThreadFiles, ThreadWatch, Written};
use stackbraid_snapshot::{Address, CapturePlan, Memory, Registers, Tid};

use super::pause::{Pause, sleeps_through_a_stop};
use super::stop::{StopError, on_tracing_thread};
use crate::image::Room;

/// How long a process gets to leave its collector.
const PATIENCE: Duration = Duration::from_secs(30);
/// The threads that were left asleep are checked after this many bytes.
const CHECK_EVERY: usize = 4 << 20;

/// Why a process could not be copied.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    /// It could not be stopped.
    #[error(transparent)]
    Stop(#[from] StopError),
    /// Its memory could not be read.
    #[error("its memory can't be copied: {0}")]
    Read(#[from] io::Error),
    /// It needs more room than was given.
    #[error("it grows faster than room for its copy can be made")]
    Grown,
    /// It was never found outside its collector.
    #[error("it has been collecting garbage for {} s on end; try again later", PATIENCE.as_secs())]
    Collecting,
}

/// What to copy, and when.
pub struct WholeProcess {
    /// The process.
    pub process: Process,
    /// While one of these bits is set in this byte, its collector is at work.
    pub collecting: Option<(Address, u8)>,
    /// The threads that the runtime does not know.
    pub foreign_threads: Vec<Tid>,
}

/// What is known of a copy.
pub struct Copied {
    /// The pages, which follow one another in the room.
    pub written: Written,
    /// The registers of the threads.
    pub registers: Vec<Registers>,
    /// How long the process was stopped.
    pub pause: Duration,
    /// The threads that may have run meanwhile, as stopping them would have cut a call short.
    pub unstopped: Vec<Tid>,
}

impl WholeProcess {
    /// Stops the process, copies it into `room`, and lets it go. `plan` tells which thread has the
    /// runtime's lock.
    pub fn copy(&self, plan: &CapturePlan, room: &mut Room) -> Result<Copied, CopyError> {
        let (reads, interpreter, lock) = (plan.reads(), plan.interpreter, plan.lock);
        // Its end lets go of any thread that was too slow to stop.
        on_tracing_thread(|| {
            // The plan's links can't pass to this thread, and no stack is wanted.
            let mut plan = CapturePlan::default();
            reads.iter().for_each(|read| _ = plan.read(read.base, read.offset, read.length));
            (plan.interpreter, plan.lock) = (interpreter, lock);
            // Timers and thread pools wake all the time, and touch no object.
            let mut ignored = self.foreign_threads.clone();
            ignored.retain(|&tid| self.would_be_left(tid));
            let mut pause = Pause::prepare(self.process, &plan);
            let (deadline, mut unstopped) = (Instant::now() + PATIENCE, Vec::new());
            while Instant::now() < deadline {
                if self.is_collecting() {
                    std::thread::sleep(Duration::from_micros(100));
                    continue;
                }
                pause.hold()?;
                while !self.is_collecting() && !pause.is_moving_memory() {
                    let matters = |tid: &Tid| !ignored.contains(tid) && !unstopped.contains(tid);
                    match self.fill(room, || pause.woken().find(matters))? {
                        Ok(written) => {
                            let registers = pause.registers();
                            return Ok(Copied {
                                written,
                                registers,
                                pause: pause.release(),
                                unstopped,
                            });
                        }
                        Err(woken) if pause.hold_woken(woken)? => {}
                        Err(woken) => unstopped.push(woken),
                    }
                }
                pause.release();
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(CopyError::Collecting)
        })
    }

    fn would_be_left(&self, tid: Tid) -> bool {
        let sleep = ThreadWatch::open(self.process, tid).ok().and_then(|watch| watch.sleep());
        matches!(sleep, Some(Sleep::At { call, .. }) if !sleeps_through_a_stop(self.process, tid, call))
    }

    fn is_collecting(&self) -> bool {
        let flags = |at| self.process.memory().word(at).unwrap_or(0) as u8;
        self.collecting.is_some_and(|(at, bits)| flags(at) & bits != 0)
    }

    /// Gives up as soon as `woken` names a thread.
    fn fill(
        &self,
        room: &mut Room,
        woken: impl Fn() -> Option<Tid>,
    ) -> Result<Result<Written, Tid>, CopyError> {
        let written = Written::of(self.process)?;
        let mut rest = room.bytes().get_mut(..written.bytes() as usize).ok_or(CopyError::Grown)?;
        let mut unchecked = 0;
        for run in &written.runs {
            let into = rest.split_off_mut(..run.length() as usize).ok_or(CopyError::Grown)?;
            written.read(run, into)?;
            unchecked += into.len();
            if unchecked >= CHECK_EVERY || rest.is_empty() {
                if let Some(tid) = woken() {
                    return Ok(Err(tid));
                }
                unchecked = 0;
            }
        }
        Ok(Ok(written))
    }
}
