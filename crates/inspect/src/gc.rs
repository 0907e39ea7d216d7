//! Reading the collector's figures, for `stackbraid gc`.

use std::collections::BTreeMap;
use std::path::Path;

use stackbraid_process::Process;
use stackbraid_profile::HeapFigures;
use stackbraid_program::{Error, Loader, Program};
use stackbraid_snapshot::{Address, Pid};

use crate::core_dump::open_core;
use crate::relatives::Relatives;

/// Reads the figures of processes, again and again. It never stops one.
#[derive(Default)]
pub struct HeapReader {
    loader: Loader,
    /// Each with the end of its stack, which tells it from a later program with the same pid.
    programs: BTreeMap<Pid, (Option<Address>, Program)>,
}

impl HeapReader {
    /// What the user should know about all that was read since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.loader.warnings)
    }

    /// A running process's figures.
    pub fn process(&mut self, pid: Pid) -> Result<HeapFigures, Error> {
        let process = Process::open(pid)?;
        let known = self.programs.remove(&pid).filter(|(stack, program)| {
            *stack == process.stack_start() && program.runtime().is_some()
        });
        let program = known
            .map_or_else(|| Program::open(process, &mut self.loader), |(_, program)| Ok(program))?;
        let figures = program.heap_figures().map_err(|reason| {
            Process::open(pid).map_or_else(Error::from, |_| Error::Unsupported(pid, reason))
        });
        self.programs.insert(pid, (process.stack_start(), program));
        figures
    }

    /// Those of a process and of its relatives that have any.
    pub fn family(
        &mut self,
        pid: Pid,
        relatives: Relatives,
    ) -> Result<Vec<(Pid, HeapFigures)>, Error> {
        let family = relatives.of(Process::open(pid)?);
        self.programs.retain(|&pid, _| family.contains(&Process(pid)));
        let (found, failed): (Vec<_>, Vec<_>) = family
            .iter()
            .map(|member| Ok((member.0, self.process(member.0)?)))
            .partition(Result::is_ok);
        if found.is_empty() { failed } else { found }.into_iter().collect()
    }

    /// A core file's pid and figures.
    pub fn core(&mut self, path: &Path) -> Result<(Pid, HeapFigures), Error> {
        let (core, program) = open_core(path, &mut self.loader)?;
        Ok((
            core.pid,
            program.heap_figures().map_err(|reason| Error::Unsupported(core.pid, reason))?,
        ))
    }
}
