//! Copying a process or a core file, and finding who holds its memory, for `stackbraid heap`.

mod room;

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use stackbraid_capture::image::Image;
use stackbraid_capture::ptrace::{CopyError, Tracer, WholeProcess};
use stackbraid_heap::{Allocator, Census};
use stackbraid_process::{Process, ProgramMemory, Written};
use stackbraid_profile::holders::HeapProfile;
use stackbraid_program::{Error, Loader, Program, Sleepers};
use stackbraid_runtime::Unsupported;
use stackbraid_runtime::object_space::{HeapWalker, ObjectSpace};
use stackbraid_snapshot::{Address, Memory, PAGE_SIZE, Pid, Registers};

use self::room::Found;
pub use self::room::RoomError;
use crate::core_dump::open_core;

/// How often room is made for a process that outgrows it.
const TRIES: u64 = 3;

/// Why a heap can't be read.
#[derive(Debug, thiserror::Error)]
pub enum HeapError {
    /// The program can't.
    #[error(transparent)]
    Program(#[from] Error),
    /// It can't be stopped or copied.
    #[error("process {0}: {1}")]
    Copy(Pid, CopyError),
    /// There is no room for the copy.
    #[error("process {0}: {1}")]
    Room(Pid, RoomError),
}

/// A program that stands still, as it is a copy.
pub struct HeapCopy {
    pid: Pid,
    program: Program,
    image: Rc<Image>,
    registers: Vec<Registers>,
    pause: Option<Duration>,
    resident_bytes: u64,
    bytes_of_files: u64,
    spare_bytes: u64,
}

fn walker(pid: Pid, program: &Program) -> Result<&dyn HeapWalker, Error> {
    let runtime = program.runtime().ok_or(Error::Unsupported(pid, Unsupported::NoRuntime))?;
    let unsupported = || Error::Unsupported(pid, Unsupported::NoHeapWalker(runtime.version()));
    runtime.heap_walker().ok_or_else(unsupported)
}

fn make_room(
    pid: Pid,
    program: &Program,
    bytes: u64,
    loader: &mut Loader,
) -> Result<Found, HeapError> {
    let figures = program.heap_figures().map_err(|reason| Error::Unsupported(pid, reason))?;
    let slots = figures.stat.number("heap_available_slots").unwrap_or(u64::MAX).min(bytes / 16);
    room::find(bytes, slots, &mut |warning| loader.warn(warning))
        .map_err(|error| HeapError::Room(pid, error))
}

impl HeapCopy {
    /// Stops a process for as long as it takes to copy it.
    pub fn of_process(pid: Pid, loader: &mut Loader) -> Result<Self, HeapError> {
        let process = Process::open(pid).map_err(Error::from)?;
        let (mut program, memory) = (Program::open(process, loader)?, ProgramMemory::new(process));
        let collecting = walker(pid, &program)?.collecting_flag();
        let failure = |error: CopyError| match Process::open(pid) {
            Ok(_) => HeapError::Copy(pid, error),
            Err(gone) => Error::from(gone).into(),
        };
        Tracer::check(process).map_err(|error| failure(error.into()))?;
        let (mut tries, plan) = (0, program.plan());
        let (Found { room, spare_bytes }, copied) = loop {
            tries += 1;
            let bytes = Written::of(process).map_err(|error| failure(error.into()))?.bytes();
            let slack = (bytes / 20 + (24 << 20)) * tries * tries;
            let mut found = make_room(pid, &program, bytes + slack, loader)?;
            found.room.touch(bytes);
            let (mut foreign_threads, mut sleepers) = (process.threads(), Sleepers::new(&program));
            let listed = program.threads();
            foreign_threads
                .retain(|&tid| !listed.iter().any(|thread| sleepers.carries(tid, thread)));
            match (WholeProcess { process, collecting, foreign_threads })
                .copy(&plan, &mut found.room)
            {
                Err(CopyError::Grown) if tries < TRIES => {}
                copied => break (found, copied.map_err(failure)?),
            }
        };
        let [resident_bytes, bytes_of_files] =
            [process.resident_bytes(), process.resident_bytes_of_files()]
                .map(Option::unwrap_or_default);
        program.list_mappings(loader);
        for tid in copied.unstopped {
            loader.warn(format!(
                "thread {tid} was not stopped, as that could have cut a system call short; \
                 objects that it changed during the copy may be missing"
            ));
        }
        let runs = copied.written.runs.into_iter().map(|run| run.range);
        let image = Rc::new(Image::new(room, runs, copied.written.anonymous, Rc::new(memory)));
        Ok(Self {
            pid,
            program: program.with_memory(Rc::<Image>::clone(&image)),
            image,
            registers: copied.registers,
            pause: Some(copied.pause),
            resident_bytes,
            bytes_of_files,
            spare_bytes,
        })
    }

    /// Reads a core file. It does not say what was resident, so pages of zeros are taken not to be.
    pub fn of_core(path: &Path, loader: &mut Loader) -> Result<Self, HeapError> {
        let (core, program) = open_core(path, loader)?;
        walker(core.pid, &program)?;
        let runs = pages_with_contents(&*core, core.dumped_ranges());
        let length = |run: &Range<Address>| run.end.above(run.start);
        let resident_bytes = runs.iter().map(length).sum();
        let Found { mut room, spare_bytes } =
            make_room(core.pid, &program, resident_bytes, loader)?;
        let mut offset = 0;
        for run in &runs {
            offset +=
                core.read_some(run.start, &mut room.bytes()[offset..][..length(run) as usize]);
        }
        let is_of_file = |run: &&Range<Address>| {
            core.files
                .iter()
                .any(|file| file.range.contains(&run.start) && run.end <= file.range.end)
        };
        let bytes_of_files = runs.iter().filter(is_of_file).map(length).sum();
        let image = Rc::new(Image::new(room, runs.into_iter(), Vec::new(), Rc::clone(&core) as _));
        Ok(Self {
            pid: core.pid,
            program: program.with_memory(Rc::<Image>::clone(&image)),
            image,
            registers: core.threads.iter().map(|thread| thread.registers).collect(),
            pause: None,
            resident_bytes,
            bytes_of_files,
            spare_bytes,
        })
    }

    /// Its objects.
    pub fn object_space(&self) -> Result<Box<dyn ObjectSpace + '_>, Error> {
        walker(self.pid, &self.program)?
            .object_space(&self.program.code, self.image.resident(), &self.registers)
            .map_err(|reason| Error::Unsupported(self.pid, reason))
    }

    /// Who holds its memory. Keys and contents that are data are given only with `values`.
    pub fn profile(&self, values: bool, loader: &mut Loader) -> Result<HeapProfile, HeapError> {
        let mut space = self.object_space()?;
        let census = Census::of(&mut *space, values, self.spare_bytes)
            .map_err(|_| HeapError::Room(self.pid, RoomError::References(self.spare_bytes)))?;
        if let Some(reason) = space.unfollowed().first_reason {
            // Its code is read only now.
            if self.pause.is_some() {
                Process::open(self.pid).map_err(Error::from)?;
            }
            loader.warn(format!("{reason}; what only such objects hold is counted as garbage"));
        }
        let allocator = Allocator::of(&self.program.code, self.image.resident());
        let version = self.program.version().map(|version| version.name + " " + &version.version);
        Ok(HeapProfile {
            pid: self.pid,
            runtime: version.unwrap_or_default(),
            pause_s: self.pause.map(|pause| pause.as_secs_f64()),
            ..census.within(allocator, self.resident_bytes, self.bytes_of_files)
        })
    }
}

/// The runs of pages in `ranges` that are not all zeros.
fn pages_with_contents(
    memory: &dyn Memory,
    ranges: impl Iterator<Item = Range<Address>>,
) -> Vec<Range<Address>> {
    const ZEROS: [u8; PAGE_SIZE as usize] = [0; _];
    let (mut runs, mut buffer, mut at) = (Vec::new(), vec![0; 1 << 18], Address::NULL);
    for range in ranges {
        let first = runs.len();
        at = at.max(range.start.page());
        while at < range.end {
            let wanted = buffer.len().min(range.end.above(at) as usize);
            let read = memory.read_some(at, &mut buffer[..wanted]);
            let (pages, _) = buffer[..read].as_chunks();
            if pages.is_empty() {
                break;
            }
            for page in pages {
                match runs[first..].last_mut() {
                    _ if *page == ZEROS => {}
                    Some(Range { end, .. }) if *end == at => *end = at + PAGE_SIZE,
                    _ => runs.push(at..at + PAGE_SIZE),
                }
                at = at + PAGE_SIZE;
            }
        }
    }
    runs
}
