//! What a descriptor of the target leads to.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
use stackbraid_snapshot::Tid;

use crate::Process;

/// What a descriptor leads to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OpenFile {
    /// A socket.
    Socket(Socket),
    /// A named pipe's path, or the kernel's name for another, such as `pipe:[4242]`.
    Pipe(String),
    /// The path of a file or device.
    File(String),
}

/// A socket, and where it was found. By now, the descriptor may lead elsewhere.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Socket {
    /// What the kernel knows it by, in every namespace.
    pub inode: u64,
    pub(crate) process: Process,
    pub(crate) fd: u32,
    pub(crate) link: PathBuf,
}

impl Process {
    /// What one of a thread's descriptors leads to now. The file is not opened. `None` for an eventfd,
    /// timerfd or signalfd, by which a wait for something else is ended.
    pub fn open_file(self, tid: Tid, fd: u32) -> io::Result<Option<OpenFile>> {
        let link = self.path(&format!("task/{tid}/fd/{fd}"));
        let name = escaped(link.read_link()?.as_os_str().as_bytes());
        if let Some(inode) = name.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')) {
            let inode = inode.parse().map_err(|_| io::ErrorKind::InvalidData)?;
            return Ok(Some(OpenFile::Socket(Socket { inode, process: self, fd, link })));
        }
        if let Some("[eventfd]" | "[timerfd]" | "[signalfd]") = name.strip_prefix("anon_inode:") {
            return Ok(None);
        }
        // The target may be stuck on a file server, which we must not ask too.
        let status = statx(CWD, &link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE);
        Ok(Some(match status.map(|status| FileType::from_raw_mode(status.stx_mode.into())) {
            Ok(FileType::Fifo) => OpenFile::Pipe(name),
            _ => OpenFile::File(name),
        }))
    }
}

/// A path as text, with `\xE9` for each byte that is not UTF-8.
pub(crate) fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    text
}
