//! Reading the memory of one program, and of no later one in its process.

use std::cell::Cell;

use nix::errno::Errno;
use stackbraid_snapshot::{Address, Memory, WORD};

use crate::{LiveMemory, Process};

/// The memory of one program. We read up to a round late, by which time the process may have called
/// `exec`, or its id may be another's; from then on every read fails.
#[derive(Debug)]
pub struct ProgramMemory {
    process: Process,
    // `Memory` reads through a shared reference, and these two change under it.
    reader: Cell<LiveMemory>,
    /// `None` while the kernel is still loading the program.
    argv: Cell<Option<Argv>>,
}

/// `argv[0]`, a pointer at the root of the main stack. Each `exec` places both anew, at random.
#[derive(Debug, Clone, Copy)]
struct Argv {
    at: Address,
    first: u64,
}

impl Argv {
    fn of(process: Process) -> Option<Self> {
        let at = process.stack_start()? + WORD;
        Some(Self { at, first: process.memory().word(at)? })
    }
}

impl ProgramMemory {
    /// That of the program which the process runs now.
    pub fn new(process: Process) -> Self {
        Self { process, reader: LiveMemory(process.0).into(), argv: Argv::of(process).into() }
    }

    /// The process that the program runs in.
    pub fn process(&self) -> Process {
        self.process
    }

    /// That of the same program in a fork.
    pub fn forked(&self, child: Process) -> Self {
        Self { process: child, reader: LiveMemory(child.0).into(), argv: self.argv.clone() }
    }

    fn try_read(&self, at: Address, into: &mut [u8]) -> Option<usize> {
        let argv = self.argv.get().or_else(|| Argv::of(self.process))?;
        let mut read = self.reader.get().read_both(argv.at, at, into);
        if read == Err(Errno::ESRCH) {
            self.reader.set(self.process.memory().living());
            read = self.reader.get().read_both(argv.at, at, into);
        }
        let (first, length) = read.ok()?;
        // A program may point `argv[0]` elsewhere, but it can't move its stack.
        if first != argv.first && self.process.stack_start()? + WORD != argv.at {
            return None;
        }
        self.argv.set(Some(Argv { first, ..argv }));
        Some(length)
    }
}

impl Memory for ProgramMemory {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        self.try_read(at, into).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_programs_memory_is_gone_after_exec() {
        let mut child = Command::new("sh")
            .args(["-c", "echo; read line; exec sh -c 'echo; read line'"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let process = Process(child.id());
        let code = || process.mappings().unwrap()[0].range.start;

        lines.next();
        let memory = ProgramMemory::new(process);
        assert_eq!(memory.bytes(code(), 4).unwrap(), b"\x7fELF");
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        lines.next();
        assert_eq!(process.memory().bytes(code(), 4).unwrap(), b"\x7fELF");
        assert_eq!(memory.bytes(code(), 4), None);
        child.wait().unwrap();
    }
}
