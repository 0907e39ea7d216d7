//! Inspecting a running process. Only a thread that is running is stopped, and only for a moment.

use stackbraid_capture::ptrace::{StopError, Tracee, Tracer};
use stackbraid_process::{AccessError, LiveMemory, Process, Sleep, ThreadFiles};
use stackbraid_profile::{Activity, Frame, Inspection, Quality, Role, Stack};
use stackbraid_program::{Error, Loader, Program, Sleepers, activity};
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::{Pid, Snapshot, Tid};

use crate::stacks::{Inspector, Seen};

/// A thread that keeps changing between sleeping and running is tried this often.
const TRIES: usize = 50;

struct Live<'a> {
    loader: &'a mut Loader,
    process: Process,
    program: Program,
    listed: Vec<ListedThread>,
    sleepers: Sleepers,
    tracer: Tracer,
}

impl Inspector {
    /// Reads a process, and its descendants if they were asked for.
    pub fn process(&mut self, pid: Pid) -> Result<Vec<Inspection>, Error> {
        let root = Process::open(pid)?;
        let program = Program::open(root, &mut self.loader)?;
        let mut inspections = vec![self.live(root, program)?];
        let family = if self.options.subprocesses { root.family() } else { Vec::new() };
        for child in family.into_iter().skip(1) {
            let program = Program::open(child, &mut self.loader).unwrap_or_else(|error| {
                if !matches!(error, Error::Access(_)) {
                    self.loader.warn(format!("{error}. Only native frames are shown"));
                }
                Program::of(child).with_mappings(&mut self.loader)
            });
            match self.live(child, program) {
                Ok(inspection) => inspections.push(inspection),
                Err(error) if child.is_alive() => self.loader.warn(error.to_string()),
                Err(_) => {}
            }
        }
        Ok(inspections)
    }

    fn live(&mut self, process: Process, program: Program) -> Result<Inspection, Error> {
        let (command_line, listed) = (process.command_line(), Vec::new());
        let mut live = Live {
            loader: &mut self.loader,
            process,
            sleepers: Sleepers::new(&program),
            program,
            listed,
            tracer: Tracer::new(None),
        };
        let mut seen = Vec::new();
        for tid in process.threads() {
            let mut tracee = match Tracee::open(process, tid) {
                Ok(tracee) => tracee,
                Err(_) if LiveMemory(tid).is_gone() => continue,
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                    return Err(AccessError::Denied(process.0).into());
                }
                Err(error) => return Err(AccessError::Files(process.0, error).into()),
            };
            let mut stack = Stack::new();
            let (reading, activity) = match live.thread(tid, &mut tracee, &mut stack) {
                Ok(read) => read,
                Err(StopError::Gone) => continue,
                Err(error) => {
                    live.loader.warn(format!("a running thread could not be read: {error}"));
                    stack = vec![Frame::gap(Role::Work, "thread could not be stopped")];
                    let thread = live.carried_by(tid).map(|thread| thread.status);
                    let reading = Reading { thread, ..Reading::native(Quality::Partial) };
                    (reading.clone(), activity::running(&reading))
                }
            };
            seen.push(Seen {
                tid: Some(tid),
                kernel_name: process.thread_name(tid).unwrap_or_default(),
                reading,
                activity,
                stack,
            });
        }
        live.tracer.release_pending();
        if seen.is_empty() {
            return Err(AccessError::NoMemory(process.0).into());
        }
        let mut program = live.program;
        Ok(self.complete(&mut program, process.0, &command_line, seen))
    }
}

impl Live<'_> {
    /// The runtime's thread that a kernel thread carries now.
    fn carried_by(&mut self, tid: Tid) -> Option<ListedThread> {
        let mut find = |listed: &[ListedThread]| {
            let id = listed.iter().find(|thread| self.sleepers.carries(tid, thread))?.status.id;
            self.program.thread(id).filter(|thread| self.sleepers.carries(tid, thread))
        };
        find(&self.listed).or_else(|| {
            self.listed = self.program.threads();
            find(&self.listed)
        })
    }

    fn thread(
        &mut self,
        tid: Tid,
        tracee: &mut Tracee,
        stack: &mut Stack,
    ) -> Result<(Reading, Activity), StopError> {
        let mut best = None;
        for tries_left in (0..TRIES).rev() {
            let mut frames = Stack::new();
            let read = match self.try_thread(tid, tracee, &mut frames) {
                Err(StopError::Slow) if tries_left > 0 => {
                    self.tracer.release_pending();
                    continue;
                }
                Err(error) if best.is_none() => return Err(error),
                read => read.ok().flatten(),
            };
            let Some((reading, activity)) = read else { continue };
            // A running thread that was caught in a call or return is simply caught again.
            let is_final = reading.quality == Quality::Exact
                || tracee.watch.sleep() != Some(Sleep::Awake)
                || TRIES - tries_left >= 3;
            (best, *stack) = (Some((reading, activity)), frames);
            if is_final {
                break;
            }
        }
        best.ok_or(StopError::Slow)
    }

    fn try_thread(
        &mut self,
        tid: Tid,
        tracee: &mut Tracee,
        stack: &mut Stack,
    ) -> Result<Option<(Reading, Activity)>, StopError> {
        let watch = &tracee.watch;
        let (schedule, sleep) = watch.schedule().zip(watch.sleep()).ok_or(StopError::Gone)?;
        if sleep != Sleep::Awake {
            let thread = self.carried_by(tid);
            let reading = self.sleepers.read(
                &mut self.program,
                self.loader,
                watch,
                schedule,
                thread.as_ref(),
                stack,
            );
            return Ok(reading.map(|reading| (reading.clone(), activity::asleep(&reading))));
        }
        let (plan, mut snapshot) = (self.program.plan(), Snapshot::default());
        let main = self.process.stack_start().unwrap_or_default();
        if !tracee.copy_running(&mut self.tracer, &plan, main, &mut snapshot)? {
            return Ok(None);
        }
        let reading = self.program.read_live(self.loader, &snapshot, stack);
        Ok(Some((reading.clone(), activity::running(&reading))))
    }
}
