use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use stackbraid_snapshot::{Address, Registers, Tid};

use crate::{Call, Process, share_of_files_in_use};

/// Past this share of the limit on open files, a thread's files are opened for each poll.
const KEEP_FILES_UP_TO: f64 = 0.4;

/// The scheduler's totals for a thread. They are up to date whenever it is asleep.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    /// Time on a CPU.
    pub cpu_ns: u64,
    /// Time spent ready, waiting for a CPU.
    pub queued_ns: u64,
    /// How many times it was given a CPU.
    pub runs: u64,
}

/// Whether a thread is asleep in the kernel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sleep {
    /// It is on a CPU or ready for one.
    Awake,
    /// It sleeps, or was stopped, and will go on from here.
    At {
        /// Its program counter.
        pc: Address,
        /// Its stack pointer.
        sp: Address,
        /// The system call that it sleeps in, if it is in one.
        call: Option<Call>,
    },
}

impl Sleep {
    /// What is known of a sleeper's registers.
    pub fn registers(self) -> Option<Registers> {
        match self {
            Self::Awake => None,
            Self::At { pc, sp, .. } => Some(Registers::at(pc, sp)),
        }
    }
}

/// A thread's `schedstat` and `syscall` files.
pub trait ThreadFiles {
    /// Its totals; `None` once it is gone.
    fn schedule(&self) -> Option<Schedule>;

    /// Whether it sleeps; `None` once it is gone or exiting.
    fn sleep(&self) -> Option<Sleep>;
}

/// Watches a thread without disturbing it.
#[derive(Debug)]
pub struct ThreadWatch {
    schedstat: ProcFile,
    syscall: ProcFile,
}

impl ThreadWatch {
    /// Starts to watch a thread.
    pub fn open(process: Process, tid: Tid) -> io::Result<Self> {
        let open = |name| ProcFile::open(process.path(&format!("task/{tid}/{name}")));
        Ok(Self { schedstat: open("schedstat")?, syscall: open("syscall")? })
    }
}

impl ThreadFiles for ThreadWatch {
    fn schedule(&self) -> Option<Schedule> {
        let mut buffer = [0; 80];
        let mut numbers = self.schedstat.fields(&mut buffer)?.map(|number| number.parse().ok());
        Some(Schedule {
            cpu_ns: numbers.next()??,
            queued_ns: numbers.next()??,
            runs: numbers.next()??,
        })
    }

    fn sleep(&self) -> Option<Sleep> {
        let mut buffer = [0; 200];
        // The call's number, its six arguments if there is a call, the stack pointer and the pc.
        let mut fields = self.syscall.fields(&mut buffer)?;
        let number = match fields.next()? {
            "running" => return Some(Sleep::Awake),
            number => number.parse().ok()?,
        };
        let word = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        let words = fields.map(word).collect::<Option<Vec<_>>>()?;
        let (arguments, &[sp, pc]) = words.split_last_chunk()?;
        let call = arguments.try_into().ok().map(|arguments| Call { number, arguments });
        Some(Sleep::At { pc: Address(pc), sp: Address(sp).non_null()?, call })
    }
}

/// A file that stays open makes a poll cheap, and is tied to its thread even if the id is used again.
#[derive(Debug)]
enum ProcFile {
    Open(File),
    Closed(PathBuf),
}

impl ProcFile {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        let is_kept = share_of_files_in_use(&file) < KEEP_FILES_UP_TO;
        Ok(if is_kept { Self::Open(file) } else { Self::Closed(path) })
    }

    fn fields<'a>(&self, buffer: &'a mut [u8]) -> Option<std::str::SplitAsciiWhitespace<'a>> {
        let length = match self {
            Self::Open(file) => file.read_at(buffer, 0),
            Self::Closed(path) => File::open(path).and_then(|file| file.read_at(buffer, 0)),
        };
        Some(str::from_utf8(&buffer[..length.ok()?]).ok()?.split_ascii_whitespace())
    }
}
