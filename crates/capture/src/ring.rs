//! The two kinds of ring through which the kernel hands us records.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use stackbraid_process::page_size;

fn shared_word(map: &MmapRaw, offset: usize) -> &AtomicU64 {
    assert!(offset + 8 <= map.len() && offset.is_multiple_of(8));
    // SAFETY: the word is aligned and mapped for as long as it is borrowed.
    unsafe { &*map.as_ptr().add(offset).cast() }
}

/// # Safety
/// The kernel must not write to the range while it is borrowed.
unsafe fn shared_bytes(map: &MmapRaw, offset: usize, length: usize) -> &[u8] {
    assert!(offset + length <= map.len());
    // SAFETY: the range is mapped, and the caller promises that it stays unchanged.
    unsafe { std::slice::from_raw_parts(map.as_ptr().add(offset), length) }
}

/// An eBPF ring. Its data is mapped twice in a row, so that no record wraps.
pub struct SampleRing {
    consumer: MmapRaw,
    producer_and_data: MmapRaw,
    page: usize,
    size: usize,
    position: u64,
    end: u64,
}

impl SampleRing {
    const BUSY: u32 = 1 << 31;
    const DISCARDED: u32 = 1 << 30;
    const HEADER: usize = 8;
    /// Of the second mapping, only as much is mapped as the longest record can reach into.
    const LONGEST_RECORD: usize = 256 << 10;

    pub fn new(map: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        let page = page_size() as usize;
        let (fd, length) = (map.as_raw_fd(), page + size + Self::LONGEST_RECORD);
        let consumer = MmapOptions::new().len(page).map_raw(fd)?;
        let producer_and_data =
            MmapOptions::new().offset(page as u64).len(length).map_raw_read_only(fd)?;
        Ok(Self { consumer, producer_and_data, page, size, position: 0, end: 0 })
    }

    /// Lets [`next`](Self::next) go on up to what has been written by now. Returns how full the
    /// ring is, from 0 to 1.
    pub fn refill(&mut self) -> f64 {
        self.end = shared_word(&self.producer_and_data, 0).load(Ordering::Acquire);
        (self.end - self.position) as f64 / self.size as f64
    }

    /// The next record. The one before it is given back to the kernel.
    pub fn next(&mut self) -> Option<&[u8]> {
        loop {
            shared_word(&self.consumer, 0).store(self.position, Ordering::Release);
            if self.position >= self.end {
                return None;
            }
            let offset = self.page + self.position as usize % self.size;
            // SAFETY: a header is aligned and lies in the mapping.
            let header =
                unsafe { &*self.producer_and_data.as_ptr().add(offset).cast::<AtomicU32>() };
            let header = header.load(Ordering::Acquire);
            if header & Self::BUSY != 0 {
                // Another CPU is filling it, which takes microseconds.
                std::thread::yield_now();
                continue;
            }
            let length = (header & !Self::DISCARDED) as usize;
            self.position += (Self::HEADER + length).next_multiple_of(8) as u64;
            if header & Self::DISCARDED == 0 {
                // SAFETY: the record is complete, and ours until the position is stored again.
                return Some(unsafe {
                    shared_bytes(&self.producer_and_data, offset + Self::HEADER, length)
                });
            }
        }
    }
}

/// A perf event's ring.
pub struct PerfRing(MmapRaw);

impl PerfRing {
    pub fn new(event: BorrowedFd<'_>, size: usize) -> io::Result<Self> {
        MmapOptions::new().len(page_size() as usize + size).map_raw(event.as_raw_fd()).map(Self)
    }

    /// Appends all the records that wait to `into`, and says whether the ring was full. The kernel
    /// tells of what it has dropped only before the next record that it writes.
    pub fn drain(&mut self, into: &mut Vec<u8>) -> bool {
        let head = shared_word(&self.0, std::mem::offset_of!(perf_event_mmap_page, data_head));
        let tail = shared_word(&self.0, std::mem::offset_of!(perf_event_mmap_page, data_tail));
        let page = page_size() as usize;
        let (end, start, size) =
            (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed), self.0.len() - page);
        let (offset, length) = (start as usize % size, (end - start) as usize);
        let first = length.min(size - offset);
        for (offset, length) in [(offset, first), (0, length - first)] {
            // SAFETY: the kernel leaves what lies between tail and head alone.
            into.extend_from_slice(unsafe { shared_bytes(&self.0, page + offset, length) });
        }
        tail.store(end, Ordering::Release);
        length > size - size / 16
    }
}
