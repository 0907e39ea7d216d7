//! Naming the sockets, files and pipes that a thread waits on.

use std::collections::BTreeSet;

use stackbraid_cache::Cache;
use stackbraid_process::{OpenFile, Socket, now_ns};
use stackbraid_profile::Descriptor;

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
    /// `None` for a socket whose peer can't be found.
    pub fn name(&mut self, file: &OpenFile) -> Option<Descriptor> {
        match file {
            OpenFile::Socket(socket) => self.peer(socket).map(Descriptor::Socket),
            OpenFile::Pipe(name) => Some(Descriptor::Pipe(name.clone())),
            OpenFile::File(path) => Some(Descriptor::File(path.clone())),
        }
    }

    /// Each name once, in order. A socket whose peer can't be found has the kernel's name.
    pub fn names(&mut self, files: &[OpenFile]) -> Vec<Descriptor> {
        let name = |file| match (self.name(file), file) {
            (None, OpenFile::Socket(socket)) => Some(Descriptor::Socket(socket.name())),
            (name, _) => name,
        };
        files.iter().filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn peer(&mut self, socket: &Socket) -> Option<String> {
        if let Some(known) = self.peers.get(&socket.inode) {
            return Some(known);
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
        let mut name = None;
        for (inode, peer) in peers {
            if inode == socket.inode {
                name = Some(peer.name.clone());
            }
            if peer.is_final {
                self.peers.insert(inode, peer.name);
            }
        }
        name
    }
}
