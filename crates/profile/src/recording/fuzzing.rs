//! The reader over plain bytes, for fuzzers and property tests.

use super::blocks::Packer;
use super::{ReadError, Reader, Record};

/// A file with these records in one block. A fuzzer would never get past the checksum by itself.
pub fn file_of(records: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    Packer::new(&mut file)
        .and_then(|mut packer| packer.write(records))
        .expect("it is written to memory");
    file
}

/// Reads a file to its end, and returns how many samples it has. Panics if a record refers to
/// something that has not come before it, since all users of the reader rely on that.
pub fn read(file: &[u8]) -> Result<usize, ReadError> {
    let (mut reader, mut frames, mut nodes, mut samples) = (Reader::new(file)?, 0, 0, 0);
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Frame(_) => frames += 1,
            Record::Node { parent, frame } => {
                assert!(parent <= nodes && frame < frames);
                nodes += 1;
            }
            Record::Sample(_, stack) => {
                assert!(stack <= nodes);
                samples += 1;
            }
            Record::Reset => (frames, nodes) = (0, 0),
            Record::Event(_) => {}
        }
    }
    Ok(samples)
}
