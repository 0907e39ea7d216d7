//! Finding which code a stack points into while its thread stands still, where the kernel does not
//! report mappings. A moment later, `dlclose` and `dlopen` may have put other code at its addresses.
//!
//! Listing the mappings is too slow for each sample. So the last listing is kept, and only those of
//! its libraries that the stack points into are checked.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use stackbraid_arch::abi::strip_signature;
use stackbraid_arch::{LONGEST_CALL_SEQUENCE, Register, call_ending};
use stackbraid_process::{Process, now_ns};
use stackbraid_snapshot::{Address, Loaded, Mapping, Memory, Snapshot};

/// The kernel puts a new mapping right below another, or nearly so.
const NEAR: u64 = 1 << 30;
/// So many of a stack's words that point at nothing known are tried as return addresses. Those
/// that unloaded libraries have left on it use up tries.
const MAX_TRIES: usize = 64;
const MAX_OTHER_INODES: usize = 256;
/// The loader is never unloaded, and neither is the C library.
const PERMANENT: [&str; 3] = ["ld-linux", "ld-musl", "libc.so"];

#[derive(Clone)]
struct Library {
    loaded: Arc<Loaded>,
    /// Where the start of its file lies, if it can be unloaded.
    first_page: Option<Address>,
    /// Its head was read. That gave nothing if it had been unloaded since the listing.
    has_head: bool,
}

enum Contents {
    Code(Library),
    /// Another part of the library whose code is at this address.
    DataOf(Address),
    /// Anonymous memory.
    Data,
}

/// What a stack points into.
#[derive(Default)]
struct Pointed {
    /// Each library, and whether it is into its code.
    libraries: Vec<(Library, bool)>,
    unknown: Vec<Address>,
}

/// The mappings of one program, as they were last listed.
pub struct Libraries {
    process: Process,
    /// Sorted and disjoint. Files that have no code are left out.
    regions: Vec<(Range<Address>, Contents)>,
    /// A stacked file system lists one inode, and `stat` gives another or none.
    other_inodes: VecDeque<(u64, Option<u64>)>,
}

impl Libraries {
    /// With nothing known yet.
    pub fn new(process: Process) -> Self {
        Self { process, regions: Vec::new(), other_inodes: VecDeque::new() }
    }

    /// The code on a stack that was just copied, from a thread that still stands there.
    pub fn confirm(&mut self, snapshot: &Snapshot) -> Vec<Arc<Loaded>> {
        let pointed = self.pointed_to(snapshot);
        let has_new_code = !matches!(self.at(snapshot.registers.pc()), Ok(Contents::Code(_)))
            || pointed.unknown.iter().any(|&word| self.follows_call(word));
        if has_new_code || !pointed.libraries.iter().all(|(library, _)| self.is_loaded(library)) {
            let began_ns = now_ns();
            self.list(self.process.mappings().unwrap_or_default(), began_ns, true);
            return self.known(snapshot);
        }
        pointed.code()
    }

    /// The same with no check, for when all mappings have been reported.
    pub(crate) fn known(&self, snapshot: &Snapshot) -> Vec<Arc<Loaded>> {
        self.pointed_to(snapshot).code()
    }

    pub(crate) fn reported(&mut self, mapping: Mapping, time_ns: u64) {
        let range = mapping.range.clone();
        self.regions.retain(|(old, _)| old.end <= range.start || range.end <= old.start);
        let index = self.regions.partition_point(|(old, _)| old.start < range.start);
        let first_page = mapping.has_file().then(|| range.start - mapping.offset);
        let library = Library {
            loaded: Arc::new(Loaded::reported(mapping, time_ns)),
            first_page,
            has_head: false,
        };
        self.regions.insert(index, (range, Contents::Code(library)));
    }

    /// Takes a listing. `is_now` says that the process's memory still fits it.
    pub(crate) fn list(&mut self, mappings: Vec<Mapping>, began_ns: u64, is_now: bool) {
        self.regions.clear();
        // The kernel maps the program itself below all else.
        let program = mappings.first().map(|first| first.inode);
        for file in
            mappings.chunk_by(|a, b| a.has_file() && (a.inode, &a.path) == (b.inode, &b.path))
        {
            let code = file.iter().find(|part| part.executable).map(|part| part.range.start);
            let name = file[0].path.file_name().unwrap_or_default().to_string_lossy();
            let can_unload = file[0].has_file()
                && (Some(file[0].inode) != program || name.contains(".so"))
                && !PERMANENT.iter().any(|start| name.starts_with(start));
            for part in file {
                let contents = match code {
                    _ if part.executable => {
                        let first_page = can_unload.then(|| file[0].range.start - file[0].offset);
                        let mut loaded = Loaded::listed(part.clone(), began_ns);
                        let has_head = is_now && file[0].offset == 0;
                        if has_head && let Some(start) = first_page {
                            loaded.head = self.head_at(start);
                        }
                        Contents::Code(Library { loaded: Arc::new(loaded), first_page, has_head })
                    }
                    Some(code) if can_unload => Contents::DataOf(code),
                    None if part.has_file() => continue,
                    _ => Contents::Data,
                };
                self.regions.push((part.range.clone(), contents));
            }
        }
    }

    fn head_at(&self, first_page: Address) -> Vec<u8> {
        let Range { start, end } = Loaded::HEAD;
        self.process.memory().up_to(first_page + start, (end - start) as usize)
    }

    fn is_loaded(&mut self, Library { loaded, first_page, has_head }: &Library) -> bool {
        first_page.is_none_or(|start| {
            self.process.has_mapping(&loaded.mapping)
                && (!has_head || loaded.head == self.head_at(start))
                && (loaded.mapping.deleted || self.is_at_its_path(&loaded.mapping))
        })
    }

    /// Builds that differ only in their symbols are the same in memory, even in their build ids.
    fn is_at_its_path(&mut self, mapping: &Mapping) -> bool {
        let mut path = OsString::from(format!("/proc/{}/root", self.process.0));
        path.push(&mapping.path);
        let file = || {
            std::fs::symlink_metadata(&path).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
        };
        let before = file();
        let found = before.map(|(inode, ..)| inode);
        if found == Some(mapping.inode) || self.other_inodes.contains(&(mapping.inode, found)) {
            return true;
        }
        // A file that has left the path and come back has another ctime.
        let is_it =
            self.process.mappings().is_ok_and(|now| now.contains(mapping)) && file() == before;
        if is_it {
            self.other_inodes.truncate(MAX_OTHER_INODES);
            self.other_inodes.push_front((mapping.inode, found));
        }
        is_it
    }

    fn follows_call(&self, address: Address) -> bool {
        let code =
            self.process.memory().bytes(address - LONGEST_CALL_SEQUENCE, LONGEST_CALL_SEQUENCE);
        code.is_some_and(|code| call_ending(&code, address.0).is_some())
    }

    /// What lies at an address, or else where the next region starts.
    fn at(&self, address: Address) -> Result<&Contents, Option<Address>> {
        match self.regions.get(self.regions.partition_point(|(range, _)| range.end <= address)) {
            Some((range, contents)) if range.start <= address => Ok(contents),
            next => Err(next.map(|(range, _)| range.start)),
        }
    }

    fn pointed_to(&self, snapshot: &Snapshot) -> Pointed {
        let (mut pointed, registers) = (Pointed::default(), &snapshot.registers);
        let lowest = self.regions.first().map_or(Address::NULL, |(range, _)| range.start);
        let stack = snapshot.memory.rest(registers.sp()).unwrap_or_default();
        let own = registers.sp()..registers.sp() + stack.len() as u64;
        let highest = self.regions.last().map_or(own.end, |(range, _)| range.end - 1);
        let words = stack.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let words = words.chain(registers.get(Register::RETURN_ADDRESS));
        let words = words.map(|word| strip_signature(Address(word), highest));
        for word in
            words.filter(|word| *word >= lowest && !own.contains(word)).chain([registers.pc()])
        {
            match self.at(word) {
                Ok(Contents::Code(library)) => pointed.add(library, true),
                Ok(&Contents::DataOf(code)) => {
                    if let Ok(Contents::Code(library)) = self.at(code) {
                        pointed.add(library, false);
                    }
                }
                Err(Some(next))
                    if next.above(word) < NEAR
                        && pointed.unknown.len() < MAX_TRIES
                        && !pointed.unknown.contains(&word) =>
                {
                    pointed.unknown.push(word)
                }
                _ => {}
            }
        }
        pointed
    }
}

impl Pointed {
    fn add(&mut self, library: &Library, is_code: bool) {
        match self
            .libraries
            .iter_mut()
            .find(|(known, _)| Arc::ptr_eq(&known.loaded, &library.loaded))
        {
            Some((_, has_code)) => *has_code |= is_code,
            None => self.libraries.push((library.clone(), is_code)),
        }
    }

    fn code(self) -> Vec<Arc<Loaded>> {
        let in_code = self.libraries.into_iter().filter(|&(_, is_code)| is_code);
        in_code.map(|(library, _)| library.loaded).collect()
    }
}
