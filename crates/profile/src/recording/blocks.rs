//! A file's header and its blocks. The blocks are pieces of one zstd stream, so that each can refer
//! to those before it: a second's records are too few to pack well by themselves.

use std::io::{self, Read, Write};

use zstd::stream::raw::{CParameter, DParameter, Decoder, InBuffer, Operation, OutBuffer};
use zstd::stream::write::Encoder;

use super::limits::{self, Excess};

const MAGIC: &[u8; 8] = b"\x89BRAID\r\n";
/// The format that this program writes and reads.
const VERSION: u32 = 2;
const COMPRESSION_LEVEL: i32 = 3;
/// How far back a block may refer, as a power of two.
const WINDOW_LOG: u32 = 19;
/// A block's length and checksum.
const FRAMING: u64 = 8;

/// Why a recording can't be opened at all.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file does not begin like a recording.
    #[error("it is not a stackbraid recording; `stackbraid record` makes one")]
    NotARecording,
    /// The file is in a format that no release wrote.
    #[error("it is in format {0}, which is from before the first release; record again")]
    TooOld(u32),
    /// The file is in a later format.
    #[error(
        "it is in format {0}, and this stackbraid reads formats up to {VERSION}; \
         upgrade stackbraid to open it"
    )]
    TooNew(u32),
    /// The file could not be read, or is past a limit.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Packer<W> {
    pub output: W,
    encoder: Encoder<'static, Vec<u8>>,
    packed: u64,
    unpacked: u64,
}

impl<W: Write> Packer<W> {
    pub fn new(mut output: W) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut encoder = Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
        Ok(Self { output, encoder, packed: 0, unpacked: 0 })
    }

    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        self.encoder.write_all(records).and_then(|()| self.encoder.flush())?;
        let packed = std::mem::take(self.encoder.get_mut());
        self.unpacked += records.len() as u64;
        self.packed += FRAMING + packed.len() as u64;
        // Zeroes are empty blocks. They keep a file that packs too well from being refused.
        let padding = limits::least_packed(self.unpacked)
            .saturating_sub(self.packed)
            .next_multiple_of(FRAMING);
        self.packed += padding;
        let (length, checksum) = (packed.len() as u32, crc32fast::hash(&packed));
        self.output.write_all(
            &[
                &vec![0; padding as usize][..],
                &length.to_le_bytes(),
                &packed,
                &checksum.to_le_bytes(),
            ]
            .concat(),
        )
    }
}

pub enum Next {
    Block,
    /// No whole block is left.
    End,
    Damage,
}

pub struct Unpacker<R> {
    input: R,
    decoder: Decoder<'static>,
    packed: u64,
    unpacked: u64,
}

fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl<R: Read> Unpacker<R> {
    pub fn new(mut input: R) -> Result<Self, ReadError> {
        let header = read_up_to(&mut input, MAGIC.len() + 4)?;
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        if magic.is_empty() || !MAGIC.starts_with(magic) {
            return Err(ReadError::NotARecording);
        }
        match version.try_into().map_or(VERSION, u32::from_le_bytes) {
            VERSION => {}
            version @ ..VERSION => return Err(ReadError::TooOld(version)),
            version => return Err(ReadError::TooNew(version)),
        }
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(limits::BLOCK.ilog2()))?;
        Ok(Self { input, decoder, packed: 0, unpacked: 0 })
    }

    /// Replaces `records` by the next block's.
    pub fn next(&mut self, records: &mut Vec<u8>) -> io::Result<Next> {
        records.clear();
        let Ok(length) = read_up_to(&mut self.input, 4)?.try_into().map(u32::from_le_bytes) else {
            return Ok(Next::End);
        };
        let length = (length as usize).min(limits::BLOCK);
        let bytes = read_up_to(&mut self.input, length + 4)?;
        if bytes.len() < length + 4 {
            return Ok(Next::End);
        }
        let (packed, checksum) = bytes.split_at(length);
        let is_whole =
            checksum == crc32fast::hash(packed).to_le_bytes() && self.unpack(packed, records);
        self.packed += 4 + bytes.len() as u64;
        self.unpacked += records.len() as u64;
        if self.packed < limits::least_packed(self.unpacked) {
            return Err(Excess::Unpacked.into());
        }
        Ok(if is_whole { Next::Block } else { Next::Damage })
    }

    /// False if the bytes are bad, or unpack to too many.
    fn unpack(&mut self, packed: &[u8], records: &mut Vec<u8>) -> bool {
        let mut input = InBuffer::around(packed);
        while input.pos() < packed.len()
            || records.len() == records.capacity() && !records.is_empty()
        {
            records.reserve(64 << 10);
            let filled = records.len();
            let step = self.decoder.run(&mut input, &mut OutBuffer::around_pos(records, filled));
            if step.is_err() || records.len() > limits::BLOCK {
                return false;
            }
        }
        true
    }
}
