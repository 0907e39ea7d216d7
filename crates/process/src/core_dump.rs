//! A core file, from the kernel or from `gcore`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};
use stackbraid_arch::abi;
use stackbraid_arch::kernel::{PT_REGS_SIZE, THREAD_POINTER_NOTE, system_call};
use stackbraid_snapshot::{Address, Fields, Memory, Pid, Registers, Tid, WORD};

use crate::files::open_regular;
use crate::{BoundedFile, Mapping, Root};

/// Offsets in `elf_prstatus` and `elf_prpsinfo`.
const STATUS_TID: u64 = 32;
const STATUS_REGISTERS: usize = 112;
const INFO_UID: u64 = 16;
const INFO_GID: u64 = 20;
const INFO_PID: u64 = 24;
const INFO_NAME: Range<usize> = 40..56;
/// The registers of a thread take 4 to 12 KB.
const LARGEST_NOTES: u64 = 256 << 20;

/// Why a core file can't be read.
#[derive(Debug, thiserror::Error)]
pub enum CoreError {
    /// It is something else.
    #[error("it is not an ELF core file; if it is compressed, unpack it first")]
    NotACore,
    /// It comes from another kind of machine.
    #[error("it is from another CPU, and stackbraid reads {} only", abi::NAME)]
    OtherCpu,
    /// Its list of threads is missing.
    #[error(
        "it is cut short before its list of threads; raise `ulimit -c`, free some disk, and dump again"
    )]
    Truncated,
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A thread at the moment of the dump.
#[derive(Debug, Clone, Copy)]
pub struct DumpedThread {
    /// Its id.
    pub tid: Tid,
    /// Its registers.
    pub registers: Registers,
    /// Its thread pointer.
    pub thread_pointer: Address,
    pt_regs: [u8; PT_REGS_SIZE as usize],
}

impl DumpedThread {
    /// Whether it was waiting in a system call. `memory` has the code too.
    pub fn is_asleep(&self, memory: &dyn Memory) -> bool {
        // A thread that aborts is in the call that sends the signal.
        system_call(&self.pt_regs, memory).is_some_and(|call| call != nix::libc::SYS_tgkill)
    }
}

/// A dumped process. Code is mostly not dumped, and is read from the files that were mapped.
#[derive(Debug)]
pub struct CoreDump {
    file: File,
    /// The dumped ranges, in order, with their places in the file.
    segments: Vec<(Range<Address>, u64)>,
    trusted: Vec<(Mapping, File)>,
    /// Where its paths lead.
    pub root: Root,
    /// The process's id.
    pub pid: Pid,
    /// The kernel's name for it.
    pub name: String,
    /// The words of its command line, which may hold secrets; only its name if they are not found.
    pub command_line: Vec<String>,
    /// Its threads.
    pub threads: Vec<DumpedThread>,
    /// Its mapped files. Which parts hold code is not recorded.
    pub files: Vec<Mapping>,
    /// Its executable ranges that have no file, the vDSO among them.
    pub other_code: Vec<Mapping>,
    /// Some of the memory that it lists is missing from the file.
    pub is_truncated: bool,
}

impl CoreDump {
    /// Reads a core file's tables.
    pub fn open(path: &Path) -> Result<Self, CoreError> {
        let file = open_regular(path)?;
        let (bounded, is_roots) =
            (BoundedFile::new(file.try_clone()?)?, file.metadata()?.uid() == 0);
        let (size, data) = (bounded.length(), bounded.headers(LARGEST_NOTES));
        let header = elf::FileHeader64::<LE>::parse(&data).map_err(|_| CoreError::NotACore)?;
        match (header.e_type(LE), header.e_machine(LE).0) {
            (elf::ET_CORE, abi::ELF_MACHINE) => {}
            (elf::ET_CORE, _) => return Err(CoreError::OtherCpu),
            _ => return Err(CoreError::NotACore),
        }
        let (segments, trusted, name, command_line, threads, files, other_code) =
            Default::default();
        let mut core = Self {
            root: Root::of_owner(&file)?,
            file,
            segments,
            trusted,
            pid: 0,
            name,
            command_line,
            threads,
            files,
            other_code,
            is_truncated: false,
        };
        let mut auxiliary_vector = &[][..];
        for segment in header.program_headers(LE, &data).map_err(|_| CoreError::Truncated)? {
            let (start, (offset, length)) = (Address(segment.p_vaddr(LE)), segment.file_range(LE));
            core.is_truncated |= offset.saturating_add(length) > size;
            if segment.p_type(LE) == elf::PT_LOAD {
                core.segments.push((start..start + length, offset));
                if segment.p_flags(LE).0 & elf::PF_X.0 != 0 {
                    core.other_code.push(mapping(start..start + segment.p_memsz(LE), 0, b""));
                }
            }
            let Ok(Some(mut notes)) = segment.notes(LE, &data) else { continue };
            while let Ok(Some(note)) = notes.next() {
                let body = note.desc();
                match note.n_type(LE) {
                    _ if note.name() != elf::ELF_NOTE_CORE => {}
                    elf::NT_PRSTATUS => core.threads.extend(thread(body)),
                    elf::NT_PRPSINFO => {
                        core.describe(body);
                        // Root may have dumped it, but the process's user chose its paths.
                        if is_roots
                            && let Some((uid, gid)) =
                                body.u32_at(INFO_UID).zip(body.u32_at(INFO_GID))
                        {
                            core.root = Root::of_user(uid, gid)?;
                        }
                    }
                    elf::NT_FILE => core.files = mapped_files(body).unwrap_or_default(),
                    elf::NT_AUXV => auxiliary_vector = body,
                    _ => {}
                }
                // A thread's other notes follow its status.
                if let Some(thread) = core.threads.last_mut()
                    && let Some(pointer) = thread_pointer(note.n_type(LE), body)
                {
                    thread.thread_pointer = pointer;
                }
            }
        }
        core.segments.sort_by_key(|(range, _)| range.start);
        core.other_code
            .retain(|code| !core.files.iter().any(|file| file.range.contains(&code.range.start)));
        core.command_line = crate::command_line::from_stack(&core, auxiliary_vector)
            .unwrap_or_else(|| vec![core.name.clone()]);
        let vdso = crate::process::auxiliary_value(auxiliary_vector, nix::libc::AT_SYSINFO_EHDR);
        for code in core.other_code.iter_mut().filter(|code| Some(code.range.start) == vdso) {
            code.path = "[vdso]".into();
        }
        if core.threads.is_empty() { Err(CoreError::Truncated) } else { Ok(core) }
    }

    fn describe(&mut self, info: &[u8]) {
        let name = String::from_utf8_lossy(info.get(INFO_NAME).unwrap_or_default());
        self.name = name.split('\0').next().unwrap_or_default().to_owned();
        self.pid = info.u32_at(INFO_PID).unwrap_or(0);
    }

    /// The ranges of memory that it holds, in order.
    pub fn dumped_ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.segments.iter().map(|(range, _)| range.clone())
    }

    /// Opens a mapped file by its path, which may lead to another file by now.
    pub fn open_mapped(&self, mapping: &Mapping) -> io::Result<File> {
        if mapping.is_vdso() {
            crate::files::copy_of_vdso(self, mapping)
        } else {
            self.root.open(&mapping.path)
        }
    }

    /// From now on, reads what was not dumped of this path's mappings from `file`.
    pub fn trust(&mut self, path: &Path, file: &File) -> io::Result<()> {
        for mapping in self.files.iter().filter(|mapping| mapping.path == path) {
            self.trusted.push((mapping.clone(), file.try_clone()?));
        }
        Ok(())
    }

    /// The file and offset that hold an address, and how many bytes follow it there.
    fn source_of(&self, at: Address) -> Option<(&File, u64, u64)> {
        let after = self.segments.partition_point(|(range, _)| range.start <= at);
        let dumped =
            self.segments[..after].last().map(|(range, offset)| (&self.file, range, *offset));
        let mapped =
            self.trusted.iter().map(|(mapping, file)| (file, &mapping.range, mapping.offset));
        let (file, range, offset) =
            dumped.into_iter().chain(mapped).find(|(_, range, _)| range.contains(&at))?;
        Some((file, offset.checked_add(at.above(range.start))?, range.end.above(at)))
    }
}

impl Memory for CoreDump {
    fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
        let mut done = 0;
        while done < into.len()
            && let Some((file, offset, available)) = self.source_of(at + done as u64)
            && let length = (into.len() - done).min(available as usize)
            && let Ok(read @ 1..) = file.read_at(&mut into[done..][..length], offset)
        {
            done += read;
        }
        done
    }
}

fn mapping(range: Range<Address>, offset: u64, name: &[u8]) -> Mapping {
    let (path, deleted) = Mapping::parse_name(name);
    Mapping { range, executable: true, offset, inode: 0, path, deleted }
}

fn thread(status: &[u8]) -> Option<DumpedThread> {
    let registers = status.get(STATUS_REGISTERS..)?;
    Some(DumpedThread {
        tid: status.u32_at(STATUS_TID)?,
        registers: Registers::from_kernel(registers),
        thread_pointer: Address::NULL,
        pt_regs: *registers.first_chunk()?,
    })
}

fn thread_pointer(note: elf::NoteType, body: &[u8]) -> Option<Address> {
    let registers = if note == elf::NT_PRSTATUS { body.get(STATUS_REGISTERS..)? } else { body };
    if note == THREAD_POINTER_NOTE.0 { registers.pointer_at(THREAD_POINTER_NOTE.1) } else { None }
}

/// A count, the page size, each mapping's start, end and page offset, and then the names.
fn mapped_files(note: &[u8]) -> Option<Vec<Mapping>> {
    const ENTRY: usize = 3 * WORD as usize;
    let (count, page_size) = (note.word_at(0)? as usize, note.word_at(WORD)?);
    let (entries, names) =
        note.get(2 * WORD as usize..)?.split_at_checked(count.checked_mul(ENTRY)?)?;
    let parse = |(entry, name): (&[u8], _)| {
        Some(mapping(
            entry.pointer_at(0)?..entry.pointer_at(WORD)?,
            entry.word_at(2 * WORD)?.checked_mul(page_size)?,
            name,
        ))
    };
    entries.chunks_exact(ENTRY).zip(names.split(|&byte| byte == 0)).map(parse).collect()
}
