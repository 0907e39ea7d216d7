//! Reading every stack of a process once, for `stackbraid snapshot`.

use stackbraid_profile::title::Titler;
use stackbraid_profile::{
    Activity, CodeAddress, Descriptor, InspectedStack, InspectedThread, Inspection, Source, Stack,
    Wait,
};
use stackbraid_program::{Awaited, Descriptors, Loader, Program, activity, runtime_name};
use stackbraid_runtime::{ListedThread, Reading, StackLocals};
use stackbraid_snapshot::{Address, Pid, Snapshot, Tid};
use stackbraid_symbols::DebugInfo;

use crate::relatives::Relatives;

/// What to include.
#[derive(Debug, Default, Clone, Copy)]
pub struct InspectOptions {
    /// Suspended fibers.
    pub fibers: bool,
    /// The processes to read beside the one that was named.
    pub relatives: Relatives,
    /// Each Ruby frame's variables.
    pub locals: bool,
    /// The arguments of its command.
    pub values: bool,
}

/// Reads processes and core files.
pub struct Inspector {
    pub(crate) options: InspectOptions,
    pub(crate) loader: Loader,
    pub(crate) descriptors: Descriptors,
    debug: DebugInfo,
}

/// A thread that has been read.
pub(crate) struct Seen {
    pub tid: Option<Tid>,
    pub kernel_name: String,
    pub reading: Reading,
    pub activity: Activity,
    pub stack: InspectedStack,
    pub descriptors: Vec<Descriptor>,
}

impl InspectOptions {
    /// The variables of a snapshot, if they were asked for.
    pub(crate) fn read_locals(self, program: &Program, snapshot: &Snapshot) -> Option<StackLocals> {
        if self.locals { program.runtime()?.locals(&program.code, snapshot) } else { None }
    }

    /// Reads a snapshot of a fiber, a parked thread or a core file.
    pub(crate) fn read(
        self,
        program: &mut Program,
        snapshot: &Snapshot,
    ) -> (Reading, InspectedStack) {
        let (locals, mut frames) = (self.read_locals(program, snapshot), Stack::new());
        let reading = program.read(snapshot, &mut frames);
        (reading, with_locals(frames, locals, false))
    }

    /// The same, with another copy if the first shows what must be copied of a request.
    pub(crate) fn read_still(
        self,
        program: &mut Program,
        copy: impl Fn(&Program) -> Option<Snapshot>,
    ) -> Option<(Reading, InspectedStack)> {
        let mut read = || copy(program).map(|snapshot| self.read(program, &snapshot));
        let first = read()?;
        if first.0.serving.needs_new_copy() { read() } else { Some(first) }
    }
}

/// `stood_still` says that the thread has not run between its snapshot and the reading of `locals`.
pub(crate) fn with_locals(
    frames: Stack,
    locals: Option<StackLocals>,
    stood_still: bool,
) -> InspectedStack {
    let locals = locals.map(|locals| locals.place(&frames, stood_still)).unwrap_or_default();
    InspectedStack { frames, locals }
}

impl Seen {
    pub fn new(
        tid: Option<Tid>,
        reading: Reading,
        activity: Activity,
        stack: InspectedStack,
    ) -> Self {
        Self { tid, kernel_name: String::new(), reading, activity, stack, descriptors: Vec::new() }
    }

    fn id(&self) -> Option<Address> {
        Some(self.reading.thread.as_ref()?.id)
    }
}

impl Inspector {
    /// An inspector that has read nothing yet.
    pub fn new(options: InspectOptions, debug: DebugInfo) -> Self {
        Self { options, loader: Loader::default(), descriptors: Descriptors::default(), debug }
    }

    /// What the user should know about all that was read since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        [std::mem::take(&mut self.loader.warnings), self.debug.take_warnings()].concat()
    }

    /// What debug information says about a frame that was read.
    pub fn source(&mut self, at: &CodeAddress) -> Option<Source> {
        let origin =
            || Some(self.loader.binaries.all().find(|binary| binary.module == at.module)?.origin());
        self.debug.source(&at.module, at.offset, at.spot, origin)
    }

    /// Adds what only the runtime knows to the kernel's threads: parked threads, waits and fibers.
    pub(crate) fn complete(
        &mut self,
        program: &mut Program,
        pid: Pid,
        command_line: &[String],
        mut seen: Vec<Seen>,
    ) -> Inspection {
        program.pass_warnings(&mut self.loader);
        let mut listed = program.threads();
        for thread in &listed {
            if !seen.iter().any(|seen| seen.id() == Some(thread.status.id))
                && let Some((reading, stack)) =
                    self.options.read_still(program, |program| program.copy_parked(thread))
            {
                let awaited = Awaited::parked(program, thread);
                let descriptors = self.descriptors.names(awaited.files(program, &reading));
                let activity = activity::asleep(&reading);
                seen.push(Seen { descriptors, ..Seen::new(None, reading, activity, stack) });
            }
        }
        let place = |id: Option<Address>, listed: &[ListedThread]| {
            listed.iter().position(|thread| Some(thread.status.id) == id)
        };
        seen.sort_by_key(|seen| {
            (seen.tid != Some(pid), place(seen.id(), &listed).unwrap_or(usize::MAX), seen.tid)
        });

        let mut fibers = Vec::new();
        if let Some(runtime) = program.runtime_threads() {
            runtime.find_waits(&program.code, &mut listed);
            fibers.extend(
                self.options
                    .fibers
                    .then(|| runtime.suspended_fibers(&program.code, &listed))
                    .into_iter()
                    .flatten(),
            );
        }
        let ids: Vec<_> = seen.iter().map(Seen::id).collect();
        let threads = seen.into_iter().map(|seen| {
            let waits_for = place(seen.id(), &listed)
                .and_then(|index| listed[index].waits_for)
                .and_then(|(reason, other)| {
                    Some(Wait { reason, thread: ids.iter().position(|&id| id == Some(other))? })
                });
            let own_fibers =
                fibers.iter().filter(|fiber| Some(fiber.thread) == seen.id()).filter_map(|fiber| {
                    let thread = &listed[place(seen.id(), &listed)?];
                    let snapshot = program.copy_coroutine(thread, fiber.context, fiber.saved_sp)?;
                    let (reading, stack) = self.options.read(program, &snapshot);
                    Some((reading.quality, stack))
                });
            let (fibers, status) = (own_fibers.collect(), seen.reading.thread.as_ref());
            let request = seen.reading.serving.request();
            InspectedThread {
                tid: seen.tid,
                name: status
                    .and_then(|status| runtime_name(status, seen.tid == Some(pid)))
                    .unwrap_or(seen.kernel_name),
                ractor: status.and_then(|status| status.ractor),
                activity: seen.activity,
                stack: seen.stack,
                endpoint: request.and_then(|request| Some(request.endpoint.clone()?.name)),
                path: if self.options.locals {
                    request.and_then(|it| it.path.clone())
                } else {
                    None
                },
                waits_for,
                descriptors: seen.descriptors,
                fibers,
            }
        });
        let threads = threads.collect();
        let title = Titler::new(self.options.values).title(command_line).unwrap_or_default();
        Inspection { pid, title, runtime: program.version(), threads }
    }
}
