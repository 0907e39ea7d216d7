//! Putting samples together from the records of several CPUs.

use rustc_hash::FxHashMap;
use stackbraid_snapshot::{Address, Fields, Frozen, Registers, Snapshot, WORD};

use super::layout::{Commit, Copied, ENVIRONMENT_ENTRY, Header, KernelStack, kind, reads};

#[derive(Default)]
pub struct Assembly {
    /// For each CPU, the time of the sample that it is sending, and what has come of it.
    partial: FxHashMap<u64, (u64, Snapshot)>,
}

impl Assembly {
    /// Takes a record. If it ends a sample, fills `snapshot` and returns the commit and its time.
    pub fn add(&mut self, record: &[u8], snapshot: &mut Snapshot) -> Option<(Commit, u64)> {
        let (header, body) = record.split_at_checked(size_of::<Header>())?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let (time_ns, Snapshot { memory, objects, kernel, .. }) =
            self.partial.entry(header.cpu).or_default();
        if std::mem::replace(time_ns, header.time_ns) != header.time_ns {
            memory.clear();
            objects.clear();
            *kernel = Default::default();
        }
        match header.kind {
            kind::MEMORY => memory.insert(Address(header.address), body),
            kind::ENVIRONMENTS => {
                for entry in body.chunks_exact(ENVIRONMENT_ENTRY as usize) {
                    memory.insert(entry.pointer_at(0)?, &entry[WORD as usize..]);
                }
            }
            kind::KERNEL_STACK => {
                *kernel = bytemuck::pod_read_unaligned::<KernelStack>(body).frames()
            }
            kind::WAKE_UP => {}
            kind::COPIES => add_copies(body, memory, objects),
            _ => {
                let (commit, small_reads) = body.split_at_checked(size_of::<Commit>())?;
                let commit: Commit = bytemuck::pod_read_unaligned(commit);
                add_small_reads(small_reads.get(reads::FIRST as usize..)?, memory);
                std::mem::swap(&mut snapshot.memory, memory);
                std::mem::swap(&mut snapshot.objects, objects);
                snapshot.kernel = std::mem::take(kernel);
                snapshot.registers = Registers::from_kernel(&commit.registers);
                snapshot.context = Address(header.address).non_null();
                return Some((commit, header.time_ns));
            }
        }
        None
    }
}

fn add_copies(mut rest: &[u8], memory: &mut Frozen, objects: &mut Vec<Address>) {
    while let Some((copied, after)) = rest.split_at_checked(size_of::<Copied>()) {
        let Copied { address, length, rule } = bytemuck::pod_read_unaligned(copied);
        let padded = length.next_multiple_of(WORD) as usize;
        let Some((bytes, after)) = after.split_at_checked(padded) else { return };
        memory.insert(Address(address), &bytes[..length as usize]);
        if rule & Copied::IS_OBJECT != 0 {
            objects.push(Address(address));
        }
        rest = after;
    }
}

fn add_small_reads(mut rest: &[u8], memory: &mut Frozen) {
    while let (Some(address), Some(length)) = (rest.pointer_at(0), rest.word_at(reads::LENGTH))
        && let Some((bytes, after)) =
            rest[reads::BYTES as usize..].split_at_checked(length as usize)
    {
        if !address.is_null() {
            memory.insert(address, bytes);
        }
        rest = after;
    }
}
