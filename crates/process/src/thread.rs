use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use stackbraid_snapshot::{Address, Registers, Tid};

use crate::Process;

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
    },
}

impl Sleep {
    /// What is known of a sleeper's registers.
    pub fn registers(self) -> Option<Registers> {
        match self {
            Self::Awake => None,
            Self::At { pc, sp } => Some(Registers::at(pc, sp)),
        }
    }
}

/// Watches a thread without disturbing it. The files stay open, which makes a look cheap and ties
/// it to this thread even if the id is used again.
#[derive(Debug)]
pub struct ThreadWatch {
    schedstat: File,
    syscall: File,
}

impl ThreadWatch {
    /// Starts to watch a thread.
    pub fn open(process: Process, tid: Tid) -> io::Result<Self> {
        let open = |name| File::open(process.path(&format!("task/{tid}/{name}")));
        Ok(Self { schedstat: open("schedstat")?, syscall: open("syscall")? })
    }

    /// Its totals; `None` once it is gone.
    pub fn schedule(&self) -> Option<Schedule> {
        let mut buffer = [0; 80];
        let mut numbers = fields(&self.schedstat, &mut buffer)?.map(|number| number.parse().ok());
        Some(Schedule {
            cpu_ns: numbers.next()??,
            queued_ns: numbers.next()??,
            runs: numbers.next()??,
        })
    }

    /// Whether it sleeps; `None` once it is gone or exiting.
    pub fn sleep(&self) -> Option<Sleep> {
        let mut buffer = [0; 200];
        let mut from_last = fields(&self.syscall, &mut buffer)?.rev();
        let address = |text: &str| u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
        match from_last.next()? {
            "running" => Some(Sleep::Awake),
            pc => Some(Sleep::At {
                pc: Address(address(pc)?),
                sp: Address(address(from_last.next()?)?).non_null()?,
            }),
        }
    }
}

fn fields<'a>(file: &File, buffer: &'a mut [u8]) -> Option<std::str::SplitAsciiWhitespace<'a>> {
    let length = file.read_at(buffer, 0).ok()?;
    Some(str::from_utf8(&buffer[..length]).ok()?.split_ascii_whitespace())
}

/// Spaces out the looks at a thread that has long been idle, when it is one of many.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Schedule,
    idle_looks: u32,
    skipped: u32,
}

impl Backoff {
    const CROWD: usize = 32;
    const LONGEST_SKIP: u32 = 15;

    /// Whether to look in this round, at one of `threads` threads.
    pub fn is_due(&mut self, threads: usize) -> bool {
        let due =
            threads < Self::CROWD || self.skipped >= (self.idle_looks / 2).min(Self::LONGEST_SKIP);
        self.skipped = if due { 0 } else { self.skipped + 1 };
        due
    }

    /// Takes what a look found, and says whether the thread has been active since the last.
    pub fn note(&mut self, schedule: Schedule, awake: bool) -> bool {
        let active = std::mem::replace(&mut self.last, schedule) != schedule || awake;
        self.idle_looks = if active { 0 } else { self.idle_looks.saturating_add(1) };
        active
    }
}
