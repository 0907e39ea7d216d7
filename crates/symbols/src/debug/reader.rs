//! A reader for gimli that counts what is read. gimli and addr2line build tables with no limit, and
//! a small file can have every unit share one huge table. Each entry takes some bytes to read, so a
//! limit on reading is one on memory.

use std::borrow::Cow;
use std::cell::Cell;

use gimli::{EndianSlice, LittleEndian, ReaderOffsetId, Result};

/// How many bytes have been read, and how many may be.
#[derive(Debug, Default)]
pub struct Meter {
    pub read: Cell<usize>,
    pub limit: usize,
}

impl Meter {
    pub fn is_spent(&self) -> bool {
        self.read.get() > self.limit
    }

    fn add(&self, bytes: usize) -> Result<()> {
        self.read.update(|read| read + bytes);
        if self.is_spent() { Err(gimli::Error::TooManyIterations) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Reader<'a>(EndianSlice<'a, LittleEndian>, &'a Meter);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], meter: &'a Meter) -> Self {
        Self(EndianSlice::new(bytes, LittleEndian), meter)
    }
}

impl gimli::Reader for Reader<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn read_slice(&mut self, into: &mut [u8]) -> Result<()> {
        self.1.add(into.len())?;
        self.0.read_slice(into)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.1.add(self.0.len()).map(|()| self.0.slice().into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        self.1.add(self.0.len()).and_then(|()| self.0.to_string()).map(Cow::from)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        self.1.add(self.0.len()).map(|()| self.0.to_string_lossy())
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        Ok(Self(gimli::Reader::split(&mut self.0, length)?, self.1))
    }

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.0.len()
    }

    fn empty(&mut self) {
        self.0.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.0.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.0.offset_from(base.0)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.0.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.0.lookup_offset_id(id)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        gimli::Reader::find(&self.0, byte)
    }

    fn skip(&mut self, length: usize) -> Result<()> {
        self.0.skip(length)
    }
}
