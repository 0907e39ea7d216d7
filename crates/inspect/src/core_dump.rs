//! Inspecting a core file.

use std::path::Path;
use std::rc::Rc;

use stackbraid_capture::{StackEnds, copy};
use stackbraid_process::{CoreDump, Mapping};
use stackbraid_profile::Inspection;
use stackbraid_program::{Error, Loader, Program, activity};
use stackbraid_snapshot::{Memory, Snapshot};
use stackbraid_unwind::Object;

use crate::stacks::{Inspector, Seen};

impl Inspector {
    /// Reads a core file.
    pub fn core(&mut self, path: &Path) -> Result<Inspection, Error> {
        let (core, mut program) = open_core(path, &mut self.loader)?;
        Ok(self.dumped(&core, &*core, &mut program))
    }

    pub(crate) fn dumped(
        &mut self,
        core: &CoreDump,
        memory: &dyn Memory,
        program: &mut Program,
    ) -> Inspection {
        let seen = core.threads.iter().filter_map(|thread| {
            let ends = StackEnds { thread_pointer: thread.thread_pointer, ..StackEnds::default() };
            let (reading, stack) = self.options.read_still(program, |program| {
                let mut snapshot = Snapshot::default();
                copy(&program.plan(), memory, thread.registers, ends, &mut snapshot);
                Some(snapshot)
            })?;
            let activity = if thread.is_asleep(memory) {
                activity::asleep(&reading)
            } else {
                activity::running(&reading)
            };
            let seen = Seen::new(Some(thread.tid), reading, activity, stack);
            Some(Seen { kernel_name: core.name.clone(), ..seen })
        });
        let seen = seen.collect();
        self.complete(program, core.pid, &core.command_line, seen)
    }
}

pub(crate) fn open_core(
    path: &Path,
    loader: &mut Loader,
) -> Result<(Rc<CoreDump>, Program), Error> {
    let mut core = CoreDump::open(path).map_err(|error| Error::Core(path.to_owned(), error))?;
    if core.is_truncated {
        loader.warn(format!(
            "{} is cut short, so some memory is missing; raise `ulimit -c`, or free some disk",
            path.display()
        ));
    }
    let mut mappings: Vec<(Mapping, Option<Object>)> = Vec::new();
    for mapping in core.other_code.clone() {
        let vdso = mapping
            .is_vdso()
            .then(|| loader.load(&mapping, || core.root.clone(), || core.open_mapped(&mapping)));
        let object = vdso.and_then(|binary| Object::mapped_at(binary.ok()?, &mapping));
        mappings.push((mapping, object));
    }
    for file in core.files.clone().chunk_by(|a, b| a.path == b.path && b.offset != 0) {
        let object = verified_object(loader, &core, file)
            .filter(|object| core.trust(&file[0].path, object.binary.file()).is_ok());
        // An assembly has no build id; the runtime checks it as it reads it.
        if object.is_none() && file[0].path.extension().is_some_and(|extension| extension == "dll")
        {
            _ = core.open_mapped(&file[0]).and_then(|dll| core.trust(&file[0].path, &dll));
        }
        let is_code = |mapping: &&Mapping| {
            object.as_ref().is_none_or(|own| {
                Object::mapped_at(Rc::clone(&own.binary), mapping).is_some_and(|at| at.is(own))
            })
        };
        mappings
            .extend(file.iter().filter(is_code).map(|mapping| (mapping.clone(), object.clone())));
    }
    let core = Rc::new(core);
    let mut program = Program::new(Rc::<CoreDump>::clone(&core));
    program.code.root = core.root.clone();
    for (mapping, object) in mappings {
        program.map(&mapping, object);
    }
    match (program.refusal.take(), program.find_vm()) {
        (Some(reason), _) => return Err(Error::Unsupported(core.pid, reason)),
        (_, Err(_)) => loader.warn(
            "Ruby's VM is not whole in this core file, so only native frames are shown".into(),
        ),
        _ => {}
    }
    Ok((core, program))
}

/// The object that a file's mappings load, unless the file at its path is another by now.
fn verified_object(loader: &mut Loader, core: &CoreDump, mappings: &[Mapping]) -> Option<Object> {
    let first = &mappings[0];
    // The dump has the first page of every ELF file, and it holds the build id.
    let was_elf = core.bytes(first.range.start, 4).is_some_and(|magic| magic == b"\x7fELF");
    let binary = match loader.load(first, || core.root.clone(), || core.open_mapped(first)) {
        Ok(binary) => binary,
        Err(error) => {
            if was_elf {
                loader.warn(format!(
                    "can't read {}: {error}; its frames are missing",
                    first.path.display()
                ));
            }
            return None;
        }
    };
    let object = Object::loaded_at(binary, first.range.start)?;
    if object.signature().and_then(|signature| signature.is_in(core)) == Some(false) {
        loader.warn(format!(
                "{} has another build id than the file in the dump, and is not used; put the original there",
                first.path.display()
            ));
        return None;
    }
    Some(object)
}
