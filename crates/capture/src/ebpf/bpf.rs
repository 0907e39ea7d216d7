//! The `bpf` system call.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use bytemuck::Pod;

use super::assembler::Program;
use super::btf;

const MAP_CREATE: i32 = 0;
const MAP_LOOKUP: i32 = 1;
const MAP_UPDATE: i32 = 2;
const PROGRAM_LOAD: i32 = 5;
const BTF_LOAD: i32 = 18;
const PERF_EVENT_PROGRAM: u32 = 7;

#[derive(Clone, Copy)]
pub enum MapKind {
    Array = 2,
    Programs = 3,
    LruHash = 9,
    Ring = 27,
}

/// The call's argument, filled by the byte offsets of `union bpf_attr`.
struct Attributes([u8; 96]);

impl Attributes {
    fn new() -> Self {
        Self([0; _])
    }

    fn with(mut self, offset: usize, value: impl Pod) -> Self {
        self.0[offset..][..size_of_val(&value)].copy_from_slice(bytemuck::bytes_of(&value));
        self
    }

    /// # Safety
    /// Every pointer among the attributes must be valid for what the command does with it.
    unsafe fn call(self, command: i32) -> io::Result<i32> {
        // SAFETY: the attributes are readable for their length; the caller answers for the rest.
        let result = unsafe {
            nix::libc::syscall(nix::libc::SYS_bpf, command, self.0.as_ptr(), self.0.len())
        };
        Ok(nix::errno::Errno::result(result)? as i32)
    }

    /// # Safety
    /// As for [`call`](Self::call), and the command must return a new descriptor.
    unsafe fn open(self, command: i32) -> io::Result<OwnedFd> {
        // SAFETY: the caller's promise; nothing else owns the new descriptor.
        unsafe { Ok(OwnedFd::from_raw_fd(self.call(command)?)) }
    }
}

pub struct Map {
    fd: OwnedFd,
    sizes: (usize, usize),
}

impl Map {
    pub fn new(
        kind: MapKind,
        key_size: usize,
        value_size: usize,
        entries: usize,
    ) -> io::Result<Self> {
        let attributes = Attributes::new()
            .with(0, [kind as usize, key_size, value_size, entries].map(|n| n as u32));
        // SAFETY: there are no pointers.
        Ok(Self { fd: unsafe { attributes.open(MAP_CREATE) }?, sizes: (key_size, value_size) })
    }

    fn element<K: Pod, V: Pod>(&self, command: i32, key: K, mut value: V) -> io::Result<V> {
        assert_eq!((size_of::<K>(), size_of::<V>()), self.sizes);
        let pointers = [&raw const key as u64, &raw mut value as u64];
        // SAFETY: the key and the value are live, and have the sizes that the map was made with.
        unsafe { Attributes::new().with(0, self.fd.as_raw_fd()).with(8, pointers).call(command) }?;
        Ok(value)
    }

    pub fn get<K: Pod, V: Pod>(&self, key: K) -> io::Result<V> {
        self.element(MAP_LOOKUP, key, V::zeroed())
    }

    pub fn set(&self, key: impl Pod, value: impl Pod) -> io::Result<()> {
        self.element(MAP_UPDATE, key, value).map(drop)
    }
}

impl AsFd for Map {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Loads a program for perf events. If the verifier rejects it, the error has its last words.
pub fn load(program: &Program) -> io::Result<OwnedFd> {
    let description = btf::function_description();
    let attributes =
        Attributes::new().with(0, description.as_ptr() as u64).with(16, description.len() as u32);
    // SAFETY: the description is readable for the length given.
    let description = unsafe { attributes.open(BTF_LOAD) }?;
    let type_of = |start| if start == 0 { btf::MAIN_FUNCTION } else { btf::GLOBAL_FUNCTION };
    let functions: Vec<[u32; 2]> =
        program.functions.iter().map(|&start| [start, type_of(start)]).collect();
    let attributes = || {
        Attributes::new()
            .with(0, [PERF_EVENT_PROGRAM, program.instructions.len() as u32])
            // The helpers that read memory are open only to programs that the GPL can take in.
            .with(8, [program.instructions.as_ptr() as u64, c"Dual MIT/GPL".as_ptr() as u64])
            .with(48, *b"stackbraid")
            .with(72, [description.as_raw_fd() as u32, 8])
            .with(80, functions.as_ptr() as u64)
            .with(88, functions.len() as u32)
    };
    // SAFETY: the instructions, the licence and the functions outlive the call.
    unsafe { attributes().open(PROGRAM_LOAD) }.map_err(|error| {
        let mut log = vec![0u8; 16 << 20];
        let logged = attributes().with(24, [1, log.len() as u32]).with(32, log.as_mut_ptr() as u64);
        // SAFETY: as above, and the log is writable for the length given.
        let _ = unsafe { logged.open(PROGRAM_LOAD) };
        let log = std::ffi::CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        match log.lines().rfind(|line| !line.starts_with("processed ")) {
            Some(verdict) => io::Error::other(format!("the verifier says: {verdict}")),
            None => error,
        }
    })
}
