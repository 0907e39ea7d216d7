use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use stackbraid_arch::Address;

/// A range of a process's address space.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mapping {
    /// The addresses that it covers.
    pub range: Range<Address>,
    /// Whether it holds code.
    pub executable: bool,
    /// Where in the file it begins.
    pub offset: u64,
    /// The file's inode; 0 if there is no file, or it is not known.
    pub inode: u64,
    /// The file, or a name such as `[vdso]`.
    pub path: PathBuf,
    /// The path no longer leads to the file.
    pub deleted: bool,
}

impl Mapping {
    /// Splits the kernel's name for a mapping into `path` and `deleted`.
    pub fn parse_name(name: &[u8]) -> (PathBuf, bool) {
        let kept = name.strip_suffix(b" (deleted)");
        (OsStr::from_bytes(kept.unwrap_or(name)).into(), kept.is_some())
    }

    /// Parses a line of `/proc/PID/maps`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), permissions) = (text()?.split_once('-')?, text()?);
        let (offset, _device, inode) = (hex(text()?)?, text()?, text()?.parse().ok()?);
        let (path, deleted) =
            Self::parse_name(fields.next().unwrap_or_default().trim_ascii_start());
        let range = Address(hex(start)?)..Address(hex(end)?);
        Some(Self { range, executable: permissions.contains('x'), offset, inode, path, deleted })
    }

    /// Whether this is the code that the kernel lends to every process.
    pub fn is_vdso(&self) -> bool {
        self.path.as_os_str() == "[vdso]"
    }

    /// Whether a file lies behind it.
    pub fn has_file(&self) -> bool {
        // perf's name for anonymous memory, and .NET's for that which its JIT writes to.
        const ANONYMOUS: [&str; 2] = ["//anon", "/memfd:doublemapper"];
        self.path.is_absolute() && ANONYMOUS.iter().all(|name| self.path.as_os_str() != *name)
    }

    /// Whether both are the same part of one file at one address. It may have been deleted between them.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.range, self.offset, self.inode, &self.path)
            == (&other.range, other.offset, other.inode, &other.path)
    }

    /// Its size in bytes.
    pub fn length(&self) -> u64 {
        self.range.end.above(self.range.start)
    }
}

/// An executable mapping, with what tells one load of its file from the next. A library that is
/// rebuilt and loaded again often gets the same path, inode and address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loaded {
    /// Where it is.
    pub mapping: Mapping,
    /// The bytes of its file at [`Self::HEAD`], as they were in memory; empty if they were not read.
    pub head: Vec<u8>,
    /// When it was there. Its path may lead to another file by the time that is opened.
    pub seen_ns: u64,
    /// The kernel reported it as it was made.
    pub is_reported: bool,
}

impl Loaded {
    /// After the ELF header, linkers put the table of segments and then the build id.
    pub const HEAD: Range<u64> = 64..1024;

    /// One that was found in a listing, which began at this time.
    pub fn listed(mapping: Mapping, seen_ns: u64) -> Self {
        Self { mapping, head: Vec::new(), seen_ns, is_reported: false }
    }

    /// One that the kernel reported as it was made.
    pub fn reported(mapping: Mapping, time_ns: u64) -> Self {
        Self { is_reported: true, ..Self::listed(mapping, time_ns) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_spaces_and_any_bytes() {
        let line = b"7f00-8f00 r-xp 00002000 fe:01 77       /my app/\xff.so (deleted)";
        let mapping = Mapping::parse(line).unwrap();
        assert_eq!(mapping.path.as_os_str().as_bytes(), b"/my app/\xff.so");
        assert_eq!(mapping.range, Address(0x7f00)..Address(0x8f00));
        assert_eq!((mapping.offset, mapping.inode), (0x2000, 77));
        assert!(mapping.deleted && mapping.executable);
    }

    #[test]
    fn anonymous_memory_has_no_file() {
        assert!(!Mapping::parse(b"7f00-8f00 rw-p 00000000 00:00 0 ").unwrap().has_file());
    }
}
