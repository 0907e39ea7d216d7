//! The descriptors that a thread waits on. They are read while it is still waiting, since
//! afterwards each may be closed and its number given out again.

use stackbraid_process::{Call, OpenFile, Process};
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::Tid;

use crate::program::Program;

/// What the descriptors of one wait led to.
#[derive(Debug, Default)]
pub struct Awaited {
    files: Vec<OpenFile>,
    is_epoll: bool,
}

impl Awaited {
    /// Those of a system call. `is_in_call` says whether the thread has been in it all along.
    pub fn in_call(
        program: &Program,
        tid: Tid,
        call: Option<Call>,
        is_in_call: impl FnOnce() -> bool,
    ) -> Self {
        let Some((process, call)) = program.process().zip(call) else { return Self::default() };
        let files = open_files(process, tid, &call.descriptors(process, tid), is_in_call);
        Self { files, is_epoll: call.is_epoll() }
    }

    /// That of a parked M:N thread.
    pub fn parked(program: &Program, thread: &ListedThread) -> Self {
        let awaited =
            || program.runtime_threads()?.awaited_descriptor(&program.code, thread.status.id);
        let Some((process, fd)) = program.process().zip(awaited()) else { return Self::default() };
        let is_still_parked = || {
            let now = program.thread(thread.status.id);
            awaited() == Some(fd) && now.is_some_and(|now| now.carrier == thread.carrier)
        };
        let files = open_files(process, process.living_thread(), &[fd], is_still_parked);
        Self { files, is_epoll: false }
    }

    /// `reading` is that of the thread's stack. A runtime's own thread polls on behalf of others,
    /// whose waits are theirs and not its own.
    pub fn files(&self, program: &Program, reading: &Reading) -> &[OpenFile] {
        let is_helper = self.is_epoll && reading.thread.is_none() && program.runtime().is_some();
        if is_helper { &[] } else { &self.files }
    }
}

fn open_files(
    process: Process,
    tid: Tid,
    numbers: &[u32],
    still_waits: impl FnOnce() -> bool,
) -> Vec<OpenFile> {
    let mut files = Vec::new();
    for &fd in numbers {
        match process.open_file(tid, fd) {
            Ok(Some(file)) if !files.contains(&file) => files.push(file),
            Ok(_) => {}
            Err(_) => return Vec::new(),
        }
    }
    if files.is_empty() || still_waits() { files } else { Vec::new() }
}
