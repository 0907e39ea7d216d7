//! Naming the sockets, files and pipes that a thread waits on.

use stackbraid_cache::Cache;
use stackbraid_process::{Call, OpenFile, Process, Socket, now_ns};
use stackbraid_profile::Descriptor;
use stackbraid_runtime::{ListedThread, Reading};
use stackbraid_snapshot::Tid;

use crate::program::Program;

/// Listing sockets may take one part in this many of our time,
const LISTING_REST: u64 = 100;
/// and may be this far ahead of that share.
const LISTING_CREDIT_NS: u64 = 10_000_000_000;

/// Names descriptors, for any number of processes.
pub struct Descriptors {
    /// By the socket's inode.
    peers: Cache<u64, String>,
    /// When the listings so far will have had their rest.
    rested_ns: u64,
}

impl Default for Descriptors {
    fn default() -> Self {
        Self { peers: Cache::new("peers of sockets", String::len), rested_ns: 0 }
    }
}

impl Descriptors {
    /// What a kernel thread waits on in a call. `is_in_call` says whether it has been in that call
    /// all along. If not, a descriptor may have been closed and given out again, and none is named.
    pub fn of_call(
        &mut self,
        program: &Program,
        (tid, call): (Tid, Call),
        reading: &Reading,
        is_in_call: impl FnOnce() -> bool,
    ) -> Vec<Descriptor> {
        // A runtime's own thread polls on behalf of others, whose waits are counted already.
        let is_helper = call.is_epoll() && reading.thread.is_none() && program.runtime().is_some();
        match program.process() {
            Some(process) if !is_helper => {
                self.name_all(process, tid, &call.descriptors(process, tid), is_in_call)
            }
            _ => Vec::new(),
        }
    }

    /// What a parked M:N thread waits on.
    pub fn of_parked(&mut self, program: &Program, thread: &ListedThread) -> Vec<Descriptor> {
        let awaited =
            || program.runtime_threads()?.awaited_descriptor(&program.code, thread.status.id);
        let Some((process, fd)) = program.process().zip(awaited()) else { return Vec::new() };
        let is_still_parked = || {
            let now = program.thread(thread.status.id);
            awaited() == Some(fd) && now.is_some_and(|now| now.carrier == thread.carrier)
        };
        self.name_all(process, process.living_thread(), &[fd], is_still_parked)
    }

    fn name_all(
        &mut self,
        process: Process,
        tid: Tid,
        numbers: &[u32],
        still_waits: impl FnOnce() -> bool,
    ) -> Vec<Descriptor> {
        let files: Result<Vec<_>, _> =
            numbers.iter().map(|&fd| process.open_file(tid, fd)).collect();
        let mut files = files.unwrap_or_default();
        files.retain(|file| *file != OpenFile::Waker);
        if files.is_empty() || !still_waits() {
            return Vec::new();
        }
        let name = |file| match file {
            OpenFile::Socket(socket) => Some(Descriptor::Socket(self.peer(&socket))),
            OpenFile::Pipe(name) => Some(Descriptor::Pipe(name)),
            OpenFile::File(path) => Some(Descriptor::File(path)),
            OpenFile::Waker => None,
        };
        let mut named: Vec<_> = files.into_iter().filter_map(name).collect();
        named.sort_unstable();
        named.dedup();
        named
    }

    /// The kernel's name for the socket, if its peer can't be found.
    fn peer(&mut self, socket: &Socket) -> String {
        if let Some(known) = self.peers.get(&socket.inode) {
            return known;
        }
        let began_ns = now_ns();
        let peers = match socket.ask_peer() {
            Some(peer) => vec![(socket.inode, peer)],
            None if self.rested_ns > began_ns + LISTING_CREDIT_NS => Vec::new(),
            None => {
                let peers = socket.list_peers();
                self.rested_ns =
                    self.rested_ns.max(began_ns) + (now_ns() - began_ns) * LISTING_REST;
                peers
            }
        };
        let mut name = socket.name();
        for (inode, peer) in peers {
            if inode == socket.inode {
                name.clone_from(&peer.name);
            }
            if peer.is_final {
                self.peers.insert(inode, peer.name);
            }
        }
        name
    }
}
