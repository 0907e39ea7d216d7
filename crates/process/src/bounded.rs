//! Reading a file whose author chose the lengths in it. A hole or a compressed run costs the author
//! nothing, so what a file may cost us goes by the bytes that it really stores.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use object::{ReadCache, ReadRef};
use rustix::fs::SeekFrom;

/// What even the smallest file may unpack to.
const LEAST_ALLOWANCE: u64 = 4 << 20;
/// Real debug information packs to between a third and a tenth.
const LARGEST_RATIO: u64 = 32;
/// The unit of `st_blocks`.
const BLOCK_SIZE: u64 = 512;

/// The most bytes that so many stored bytes may be unpacked to.
pub fn allowance(stored: u64) -> u64 {
    stored.saturating_mul(LARGEST_RATIO).saturating_add(LEAST_ALLOWANCE)
}

/// A file of which no read is larger than its [`allowance`].
#[derive(Debug)]
pub struct BoundedFile {
    file: File,
    length: u64,
    allowance: u64,
}

impl BoundedFile {
    /// Measures the file.
    pub fn new(file: File) -> io::Result<Self> {
        let status = file.metadata()?;
        let length = status.len();
        // Some file systems count no blocks, or count them after compressing.
        let has_hole = rustix::fs::seek(&file, SeekFrom::Hole(0)).is_ok_and(|hole| hole < length);
        let stored = if has_hole { status.blocks().saturating_mul(BLOCK_SIZE) } else { length };
        Ok(Self { file, length, allowance: allowance(stored.min(length)) })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its length, holes included.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The most bytes that it may be unpacked to.
    pub fn allowance(&self) -> u64 {
        self.allowance
    }

    /// Reads a range. One that is past `limit` or the allowance fails with `FileTooLarge`.
    pub fn read(&self, offset: u64, length: u64, limit: u64) -> io::Result<Vec<u8>> {
        if length > limit.min(self.allowance) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if offset.saturating_add(length) > self.length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// A reader for `object`, which gives at most `limit` bytes in all.
    pub fn headers(&self, limit: u64) -> Headers<'_> {
        Headers { cache: ReadCache::new(&self.file), left: limit.min(self.allowance).into() }
    }
}

/// A [`ReadCache`] keeps all that it has read, and reads whatever length it is asked for.
#[derive(Debug)]
pub struct Headers<'a> {
    cache: ReadCache<&'a File>,
    left: Cell<u64>,
}

impl Headers<'_> {
    fn spend(&self, bytes: u64) -> Result<(), ()> {
        self.left.set(self.left.get().checked_sub(bytes).ok_or(())?);
        Ok(())
    }
}

impl<'a> ReadRef<'a> for &'a Headers<'_> {
    fn len(self) -> Result<u64, ()> {
        self.cache.len()
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.spend(size)?;
        self.cache.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let end = range.end.min(range.start.saturating_add(self.left.get()));
        let text = self.cache.read_bytes_at_until(range.start..end, delimiter)?;
        self.spend(text.len() as u64).map(|()| text)
    }
}
