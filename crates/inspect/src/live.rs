//! Inspecting a running process. Only a thread that is running is stopped, and only for a moment.

use stackbraid_capture::Libraries;
use stackbraid_capture::ptrace::{StopError, Tracee, Tracer};
use stackbraid_process::{
    AccessError, Call, LiveMemory, Process, Schedule, Sleep, ThreadFiles, ThreadWatch,
};
use stackbraid_profile::{Frame, Inspection, Quality, Role, Stack};
use stackbraid_program::{Awaited, Descriptors, Error, Loader, Program, Sleepers, activity};
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::{Pid, Snapshot, Tid};

use crate::stacks::{InspectOptions, Inspector, Seen, with_locals};

/// A thread that keeps changing between sleeping and running is tried this often.
const TRIES: usize = 50;

struct Live<'a> {
    options: InspectOptions,
    loader: &'a mut Loader,
    descriptors: &'a mut Descriptors,
    process: Process,
    program: Program,
    listed: Vec<ListedThread>,
    sleepers: Sleepers,
    libraries: Libraries,
    tracer: Tracer,
}

impl Inspector {
    /// Reads a process, and its descendants if they were asked for.
    pub fn process(&mut self, pid: Pid) -> Result<Vec<Inspection>, Error> {
        let root = Process::open(pid)?;
        let program = Program::open(root, &mut self.loader)?;
        let mut inspections = vec![self.live(root, program)?];
        for child in self.options.relatives.of(root).into_iter().skip(1) {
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
            options: self.options,
            loader: &mut self.loader,
            descriptors: &mut self.descriptors,
            process,
            sleepers: Sleepers::new(&program),
            libraries: Libraries::new(process),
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
            let read = match live.thread(tid, &mut tracee) {
                Ok(read) => read,
                Err(StopError::Gone) => continue,
                Err(error) => {
                    live.loader.warn(format!("a running thread could not be read: {error}"));
                    let frames = vec![Frame::gap(Role::Work, "thread could not be stopped")];
                    let thread = live.carried_by(tid).map(|thread| thread.status);
                    let reading = Reading { thread, ..Reading::native(Quality::Partial) };
                    let activity = activity::running(&reading);
                    Seen::new(Some(tid), reading, activity, with_locals(frames, None, true))
                }
            };
            seen.push(Seen { kernel_name: process.thread_name(tid).unwrap_or_default(), ..read });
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

    fn thread(&mut self, tid: Tid, tracee: &mut Tracee) -> Result<Seen, StopError> {
        let mut best = None;
        for tries_left in (0..TRIES).rev() {
            let read = match self.try_thread(tid, tracee) {
                Err(StopError::Slow) if tries_left > 0 => {
                    self.tracer.release_pending();
                    continue;
                }
                Err(error) if best.is_none() => return Err(error),
                read => read.ok().flatten(),
            };
            let Some((seen, stood_still)) = read else { continue };
            // A running thread that was caught in a call or return is simply caught again.
            let is_whole = seen.reading.quality == Quality::Exact
                || tracee.watch.sleep() != Some(Sleep::Awake);
            let has_request = !seen.reading.serving.needs_new_copy();
            best = Some(seen);
            if is_whole && has_request && stood_still || TRIES - tries_left >= 3 {
                break;
            }
        }
        best.ok_or(StopError::Slow)
    }

    /// Also says whether the thread stood still until its descriptors and variables had been read.
    fn try_thread(
        &mut self,
        tid: Tid,
        tracee: &mut Tracee,
    ) -> Result<Option<(Seen, bool)>, StopError> {
        let watch = &tracee.watch;
        let (schedule, sleep) = watch.schedule().zip(watch.sleep()).ok_or(StopError::Gone)?;
        match sleep {
            Sleep::Awake => Ok(self.running(tid, tracee)?.map(|seen| (seen, true))),
            Sleep::At { call, .. } => Ok(self.sleeping(tid, watch, schedule, call)),
        }
    }

    fn sleeping(
        &mut self,
        tid: Tid,
        watch: &ThreadWatch,
        schedule: Schedule,
        call: Option<Call>,
    ) -> Option<(Seen, bool)> {
        let (thread, mut frames) = (self.carried_by(tid), Stack::new());
        let Self { program, loader, sleepers, .. } = self;
        let is_still_asleep = || watch.schedule() == Some(schedule);
        let awaited = Awaited::in_call(program, tid, call, is_still_asleep);
        let reading =
            sleepers.read(program, loader, watch, schedule, thread.as_ref(), &mut frames)?;
        let descriptors = self.descriptors.names(awaited.files(program, &reading));
        let locals = self.options.read_locals(program, sleepers.snapshot());
        let (activity, stood_still) = (activity::asleep(&reading), is_still_asleep());
        let seen =
            Seen::new(Some(tid), reading, activity, with_locals(frames, locals, stood_still));
        Some((Seen { descriptors, ..seen }, stood_still))
    }

    fn running(&mut self, tid: Tid, tracee: &mut Tracee) -> Result<Option<Seen>, StopError> {
        let (plan, mut snapshot, mut locals) = (self.program.plan(), Snapshot::default(), None);
        let main = self.process.stack_start().unwrap_or_default();
        let mut code = Vec::new();
        let mut then = |copy: &Snapshot| {
            code = self.libraries.confirm(copy);
            locals = self.options.read_locals(&self.program, copy);
        };
        if !tracee.copy_running(&mut self.tracer, &plan, main, &mut snapshot, &mut then)? {
            return Ok(None);
        }
        snapshot.code = code;
        let mut frames = Stack::new();
        let reading = self.program.read_live(self.loader, &snapshot, &mut frames);
        let activity = activity::running(&reading);
        Ok(Some(Seen::new(Some(tid), reading, activity, with_locals(frames, locals, true))))
    }
}
