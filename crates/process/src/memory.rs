//! Reading another process's memory.

use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use stackbraid_snapshot::{Address, Memory, Tid, WORD};

/// The memory that a thread has at the moment of each read.
#[derive(Debug, Clone, Copy)]
pub struct LiveMemory(pub Tid);

fn remote(at: Address, length: usize) -> RemoteIoVec {
    RemoteIoVec { base: at.0 as usize, len: length }
}

/// The threads of the process that this thread is in.
pub(crate) fn tasks(tid: Tid) -> impl Iterator<Item = Tid> {
    let entries = std::fs::read_dir(format!("/proc/{tid}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

impl LiveMemory {
    fn pid(self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.0 as i32)
    }

    pub(crate) fn try_read(self, at: Address, into: &mut [u8]) -> nix::Result<usize> {
        let remote = remote(at, into.len());
        process_vm_readv(self.pid(), &mut [IoSliceMut::new(into)], &[remote])
    }

    /// Whether the thread has exited, or is exiting and has already given up its memory.
    pub fn is_gone(self) -> bool {
        self.try_read(Address::NULL, &mut [0]) == Err(Errno::ESRCH)
    }

    /// A process may outlive its first thread, through which nothing can then be read. This is the
    /// same memory through a thread that lives, if there is one.
    pub(crate) fn living(self) -> Self {
        if !self.is_gone() {
            return self;
        }
        tasks(self.0).map(Self).find(|thread| !thread.is_gone()).unwrap_or(self)
    }

    /// Reads a word and a range. One call looks the process up once, so both are of one program.
    pub(crate) fn read_both(
        self,
        word_at: Address,
        at: Address,
        into: &mut [u8],
    ) -> nix::Result<(u64, usize)> {
        let mut word = [0; WORD as usize];
        let remotes = [remote(word_at, word.len()), remote(at, into.len())];
        let locals = &mut [IoSliceMut::new(&mut word), IoSliceMut::new(into)];
        let length = process_vm_readv(self.pid(), locals, &remotes)?;
        Ok((u64::from_ne_bytes(word), length.saturating_sub(word.len())))
    }
}

impl Memory for LiveMemory {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        match self.try_read(at, into) {
            Err(Errno::ESRCH) => self.living().try_read(at, into).unwrap_or(0),
            read => read.unwrap_or(0),
        }
    }
}
