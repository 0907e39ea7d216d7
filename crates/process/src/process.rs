use std::path::PathBuf;
use std::{fs, io};

use nix::errno::Errno;
use nix::libc::PF_FORKNOEXEC;
use procfs_core::FromRead;
use procfs_core::process::{Stat, StatM, Status};
use stackbraid_snapshot::{Address, Fields, Pid, Tid};

use crate::memory::tasks;
use crate::{LiveMemory, Mapping};

/// Why a process can't be looked into.
#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// It does not exist.
    #[error("there is no process {0}; `pgrep -a ruby` lists the Ruby processes here")]
    NoSuchProcess(Pid),
    /// It has no memory.
    #[error("process {0} has exited or is a kernel thread; choose a running program")]
    NoMemory(Pid),
    /// We may not read it.
    #[error(
        "no permission to read process {0}; run stackbraid with sudo or CAP_SYS_PTRACE, or let \
         it start the program: `stackbraid record -- COMMAND`"
    )]
    Denied(Pid),
    /// Its files in `/proc` can't be opened, and not for lack of a right.
    #[error("can't open the files of process {0} in /proc: {1}")]
    Files(Pid, io::Error),
    /// The id is that of a thread.
    #[error("{0} is a thread of process {1}; use --pid {1}")]
    Thread(Tid, Pid),
}

/// A running process. Once it is gone, its lists are empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Process(pub Pid);

impl Process {
    /// Checks that the process exists and that we may read it.
    pub fn open(pid: Pid) -> Result<Self, AccessError> {
        let process = Self(pid);
        match process.parse::<Status>("status").ok_or(AccessError::NoSuchProcess(pid))?.tgid as Pid
        {
            group if group != pid => Err(AccessError::Thread(pid, group)),
            _ => match process.memory().living().try_read(Address::NULL, &mut [0]) {
                Ok(_) | Err(Errno::EFAULT) => Ok(process),
                Err(Errno::ESRCH) => Err(AccessError::NoMemory(pid)),
                Err(_) => Err(AccessError::Denied(pid)),
            },
        }
    }

    /// A process may outlive its first thread, through which nothing can then be read.
    pub fn living_thread(self) -> Tid {
        self.memory().living().0
    }

    /// The same process, by the id of a thread whose files in `/proc` still show it.
    pub(crate) fn living(self) -> Self {
        Self(self.living_thread())
    }

    /// Tries the first thread, and looks for another only if that fails.
    pub(crate) fn by_any_thread<T>(self, read: impl Fn(Self) -> Option<T>) -> Option<T> {
        read(self).or_else(|| Some(self.living()).filter(|&other| other != self).and_then(read))
    }

    pub(crate) fn path(self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.0).into()
    }

    pub(crate) fn text(self, entry: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(entry)).unwrap_or_default()).into_owned()
    }

    /// The parsers refuse a thread's name that is not UTF-8, so they get it mended.
    pub(crate) fn parse<T: FromRead>(self, entry: &str) -> Option<T> {
        T::from_read(self.text(entry).as_bytes()).ok()
    }

    /// One field of a file like `status`, for where parsing them all would be slow.
    pub(crate) fn status(self, entry: &str, key: &str) -> Option<String> {
        let text = self.text(entry);
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    /// A field of its `status` file.
    pub fn status_field(self, key: &str) -> Option<String> {
        self.status("status", key)
    }

    /// Its memory.
    pub fn memory(self) -> LiveMemory {
        LiveMemory(self.0)
    }

    /// Its mappings, in order of address.
    pub fn mappings(self) -> io::Result<Vec<Mapping>> {
        let mut text = fs::read(self.path("maps"))?;
        if text.is_empty() {
            text = fs::read(self.living().path("maps"))?;
        }
        Ok(text.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
    }

    /// Its threads that have not exited, the main one first.
    pub fn threads(self) -> Vec<Tid> {
        tasks(self.0).filter(|&tid| tid != self.0 || !LiveMemory(tid).is_gone()).collect()
    }

    /// How many threads it has, found far more cheaply than by listing them. The first is counted
    /// even after it has exited.
    pub fn thread_count(self) -> usize {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(self.path("task")).map_or(0, |task| task.nlink().saturating_sub(2) as usize)
    }

    /// Whether it has not called `exec` since it was forked.
    pub fn is_fork(self) -> bool {
        // Every thread but the first has this flag.
        self.parse("stat").is_none_or(|stat: Stat| stat.flags & PF_FORKNOEXEC as u32 != 0)
    }

    /// The id of the newest process or thread.
    pub fn last_id() -> Option<Pid> {
        fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
    }

    /// The kernel's name for one of its threads.
    pub fn thread_name(self, tid: Tid) -> Option<String> {
        self.text(&format!("task/{tid}/comm")).strip_suffix('\n').map(str::to_owned)
    }

    /// The kernel's name for its namespace of this kind, such as `mnt:[4026531841]`.
    pub(crate) fn namespace(self, kind: &str) -> Option<PathBuf> {
        self.path(&format!("ns/{kind}")).read_link().ok()
    }

    /// Whether it lives in a PID namespace below ours.
    pub fn is_in_inner_namespace(self) -> bool {
        self.status("status", "NSpid").is_some_and(|ids| ids.contains('\t'))
    }

    /// The id by which the process itself knows one of its threads.
    pub fn inner_tid(self, tid: Tid) -> Option<Tid> {
        self.status(&format!("task/{tid}/status"), "NSpid")?.rsplit('\t').next()?.parse().ok()
    }

    /// The debugger or tracer that holds one of its threads, if there is one.
    pub fn tracer(self, tid: Tid) -> Option<Pid> {
        let tracer = self.status(&format!("task/{tid}/status"), "TracerPid")?;
        tracer.parse().ok().filter(|&pid| pid != 0)
    }

    /// How often one of its threads has gone to sleep.
    pub fn sleeps_of(self, tid: Tid) -> Option<u64> {
        self.status(&format!("task/{tid}/status"), "voluntary_ctxt_switches")?.parse().ok()
    }

    /// How many calls that write one of its threads has completed, if the kernel counts them.
    pub fn writes_of(self, tid: Tid) -> Option<u64> {
        self.status(&format!("task/{tid}/io"), "syscw")?.parse().ok()
    }

    /// The CPU that one of its threads runs on, or last ran on.
    pub fn cpu_of(self, tid: Tid) -> Option<usize> {
        self.parse::<Stat>(&format!("task/{tid}/stat"))?.processor?.try_into().ok()
    }

    /// Whether it has not yet exited.
    pub fn is_alive(self) -> bool {
        // In this order: once only one thread is left, no other can take the first one's place by `exec`.
        self.thread_count() > 1
            || self.parse::<Stat>("stat").is_some_and(|stat| !matches!(stat.state, 'Z' | 'X'))
    }

    /// The root end of its main stack. Each `exec` chooses a new one, and `fork` keeps it.
    pub fn stack_start(self) -> Option<Address> {
        self.by_any_thread(|thread| {
            // `exec` sets `end_data` once the stack is built.
            let stat = thread.parse::<Stat>("stat").filter(|stat| stat.end_data > Some(0))?;
            Address(stat.startstack).non_null()
        })
    }

    /// The time by which its program began, since the Unix epoch. A fork runs its parent's program.
    pub fn program_start_unix_ns(self) -> Option<u64> {
        /// `USER_HZ` is 100 on every architecture that we run on.
        const TICK_NS: u64 = 10_000_000;
        const MAX_FORKS: usize = 100;
        let stack = self.stack_start()?;
        let parent = |child: &Self| child.parent().filter(|it| it.stack_start() == Some(stack));
        let first = std::iter::successors(Some(self), parent).take(MAX_FORKS).last()?;
        let since_boot_ns = (first.parse::<Stat>("stat")?.starttime + 1) * TICK_NS;
        let read = |clock: nix::time::ClockId| {
            Some(std::time::Duration::from(clock.now().ok()?).as_nanos() as u64)
        };
        (read(nix::time::ClockId::CLOCK_REALTIME)? + since_boot_ns)
            .checked_sub(read(nix::time::ClockId::CLOCK_BOOTTIME)?)
    }

    /// The CPU time of all its threads, those that have ended too.
    pub fn cpu_ns(self) -> Option<u64> {
        // `MAKE_PROCESS_CPUCLOCK` of `CPUCLOCK_SCHED`. libc's function for it makes a system call.
        let clock = nix::time::ClockId::from_raw(!(self.0 as i32) << 3 | 2);
        Some(std::time::Duration::from(clock.now().ok()?).as_nanos() as u64)
    }

    /// Its resident memory in bytes.
    pub fn resident_bytes(self) -> Option<u64> {
        let pages = |thread: Self| thread.parse::<StatM>("statm").filter(|pages| pages.size > 0);
        Some(self.by_any_thread(pages)?.resident * crate::page_size())
    }

    /// The part of that which is of files or of shared memory.
    pub fn resident_bytes_of_files(self) -> Option<u64> {
        let pages: u64 = self.text("statm").split(' ').nth(2)?.parse().ok()?;
        Some(pages * crate::page_size())
    }

    /// Whether its `exec` gave it rights that its caller lacks.
    pub(crate) fn has_gained_rights(self) -> bool {
        let vector = fs::read(self.path("auxv")).unwrap_or_default();
        auxiliary_value(&vector, nix::libc::AT_SECURE).is_some_and(|value| !value.is_null())
    }

    /// The address of the 16 random bytes that the kernel gives each new program.
    pub fn random_bytes_address(self) -> Option<Address> {
        self.by_any_thread(|thread| {
            auxiliary_value(&fs::read(thread.path("auxv")).ok()?, nix::libc::AT_RANDOM)
        })
    }
}

pub(crate) fn auxiliary_value(vector: &[u8], key: u64) -> Option<Address> {
    vector.chunks_exact(16).find(|entry| entry.word_at(0) == Some(key))?.pointer_at(8)
}
