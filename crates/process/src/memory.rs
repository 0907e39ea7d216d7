use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use stackbraid_snapshot::{Address, Memory, Pid};

/// The memory of a running process.
#[derive(Debug, Clone, Copy)]
pub struct LiveMemory(pub Pid);

impl LiveMemory {
    pub(crate) fn try_read(self, at: Address, into: &mut [u8]) -> nix::Result<usize> {
        let remote = RemoteIoVec { base: at.0 as usize, len: into.len() };
        let pid = nix::unistd::Pid::from_raw(self.0 as i32);
        process_vm_readv(pid, &mut [IoSliceMut::new(into)], &[remote])
    }
}

impl Memory for LiveMemory {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        self.try_read(at, into).unwrap_or(0)
    }
}
