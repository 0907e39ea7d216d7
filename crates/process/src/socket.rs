//! Who is at the other end of a socket. Both ways to find out work in any network namespace, with
//! no more rights than it takes to read the target's memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{self as unix, UnixStream};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::Process;
use crate::open_file::{Socket, escaped};

/// `TCP_SYN_SENT`, as `/proc/net/tcp` writes it.
const CONNECTING: &str = "02";
/// No more of a table is read than this many sockets.
const MAX_ROWS: usize = 1 << 18;

/// The other end of a socket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    /// Its address or path. If it has none, `a client of` and that of the socket itself.
    pub name: String,
    /// The socket will never have another.
    pub is_final: bool,
}

impl Socket {
    /// The kernel's name for it.
    pub fn name(&self) -> String {
        format!("socket:[{}]", self.inode)
    }

    /// Asks the socket itself, which takes microseconds. This fails before Linux 5.6, under some
    /// seccomp profiles, and for an IP socket that is not connected.
    pub fn ask_peer(&self) -> Option<Peer> {
        let protocol = self.protocol()?;
        let is_final = protocol.starts_with("TCP") || protocol == "UNIX-STREAM";
        let duplicate = self.duplicate()?;
        if !protocol.starts_with("UNIX") {
            let name = address_name(TcpStream::from(duplicate).peer_addr().ok()?);
            return Some(Peer { name, is_final });
        }
        let stream = UnixStream::from(duplicate);
        let (peer, own) = (stream.peer_addr(), stream.local_addr());
        let is_final = is_final && peer.is_ok();
        let name = match (peer.ok().and_then(path_name), own.ok().and_then(path_name)) {
            (Some(peer), _) => peer,
            (None, Some(own)) => format!("a client of {own}"),
            (None, None) => self.name(),
        };
        Some(Peer { name, is_final })
    }

    /// The peers of all IP sockets of its protocol in its process's namespace, by inode. For TCP the
    /// kernel takes milliseconds to list them, however few they are.
    pub fn list_peers(&self) -> Vec<(u64, Peer)> {
        let (table, is_tcp) = match self.protocol().as_deref() {
            Some("TCP") => ("net/tcp", true),
            Some("TCPv6") => ("net/tcp6", true),
            Some("UDP") => ("net/udp", false),
            Some("UDPv6") => ("net/udp6", false),
            _ => return Vec::new(),
        };
        let Ok(file) = File::open(self.process.living().path(table)) else { return Vec::new() };
        let lines = BufReader::new(file).lines().map_while(Result::ok).take(MAX_ROWS);
        lines.filter_map(|line| parse_row(&line, is_tcp)).collect()
    }

    fn protocol(&self) -> Option<String> {
        let mut name = [0; 32];
        let length = rustix::fs::getxattr(&self.link, "system.sockprotoname", &mut name).ok()?;
        Some(str::from_utf8(&name[..length]).ok()?.trim_end_matches('\0').to_owned())
    }

    /// It must be closed at once, as the target's own `close` takes effect only then.
    fn duplicate(&self) -> Option<OwnedFd> {
        // A socket takes the traffic class of whoever receives it (`__receive_sock`).
        if traffic_class(self.process) != traffic_class(Process(std::process::id())) {
            return None;
        }
        let pid = Pid::from_raw(self.process.0.try_into().ok()?)?;
        let process = pidfd_open(pid, PidfdFlags::empty()).ok()?;
        let duplicate = pidfd_getfd(process, self.fd as i32, PidfdGetfdFlags::empty()).ok()?;
        (rustix::fs::fstat(&duplicate).ok()?.st_ino == self.inode).then_some(duplicate)
    }
}

/// Its cgroups of the two controllers, of version 1, that mark sockets.
fn traffic_class(process: Process) -> Vec<String> {
    let text = fs::read_to_string(process.living().path("cgroup")).unwrap_or_default();
    let marks = |line: &&str| line.contains("net_cls") || line.contains("net_prio");
    text.lines().filter(marks).map(str::to_owned).collect()
}

fn address_name(address: SocketAddr) -> String {
    SocketAddr::new(address.ip().to_canonical(), address.port()).to_string()
}

fn path_name(address: unix::SocketAddr) -> Option<String> {
    match address.as_pathname() {
        Some(path) => Some(escaped(path.as_os_str().as_bytes())),
        None => Some(format!("@{}", escaped(address.as_abstract_name()?))),
    }
}

fn parse_row(line: &str, is_tcp: bool) -> Option<(u64, Peer)> {
    let fields: Vec<_> = line.split_whitespace().take(10).collect();
    let [_, own, peer, state, _, _, _, _, _, inode] = fields[..] else { return None };
    let name = match parse_address(peer)? {
        none if none.port() == 0 => format!("a client of {}", address_name(parse_address(own)?)),
        peer => address_name(peer),
    };
    Some((inode.parse().ok()?, Peer { name, is_final: is_tcp && state != CONNECTING }))
}

/// The address is written as 32-bit words in the machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::os::fd::AsRawFd;

    use super::*;
    use crate::OpenFile;

    fn socket(own: &impl AsRawFd) -> Socket {
        let pid = std::process::id();
        match Process(pid).open_file(pid, own.as_raw_fd() as u32).unwrap() {
            Some(OpenFile::Socket(socket)) => socket,
            other => panic!("{other:?}"),
        }
    }

    fn listed(socket: &Socket) -> String {
        socket.list_peers().into_iter().find(|(inode, _)| *inode == socket.inode).unwrap().1.name
    }

    #[test]
    fn the_socket_and_the_table_both_name_the_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let client = TcpStream::connect(&address).unwrap();
        assert_eq!(socket(&client).ask_peer().unwrap().name, address);
        assert_eq!(listed(&socket(&client)), address);
        assert_eq!(listed(&socket(&listener)), format!("a client of {address}"));
    }

    #[test]
    fn a_descriptor_that_leads_to_another_socket_by_now_is_not_asked() {
        let ((first, _), (second, _)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        assert_eq!(Socket { inode: socket(&first).inode, ..socket(&second) }.ask_peer(), None);
    }

    #[test]
    fn an_ipv6_address_is_four_words() {
        let name = |text| address_name(parse_address(text).unwrap());
        assert_eq!(name("B80D0120000000000000000001000000:1538"), "[2001:db8::1]:5432");
        assert_eq!(name("0000000000000000FFFF00000500000A:0050"), "10.0.0.5:80");
    }
}
