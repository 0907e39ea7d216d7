use std::io::{self, Read};

use super::{BLOCK_LIMIT, MAGIC, StackId, VERSION, tag};
use crate::{Event, Frame, Sample};

/// Why a recording can't be opened at all.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file does not begin like a recording.
    #[error("it is not a stackbraid recording; `stackbraid record` makes one")]
    NotARecording,
    /// The file is in a later format.
    #[error(
        "it is in format {0}, and this stackbraid reads formats up to {VERSION}; \
         upgrade stackbraid to open it"
    )]
    TooNew(u32),
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One record. Every number in it refers to a record that came before.
#[derive(Debug, Clone, PartialEq)]
pub enum Record {
    /// Defines the next frame, counting from 0.
    Frame(Frame),
    /// Defines the next stack: `parent`, and one more frame.
    Node {
        /// The stack without its leaf.
        parent: StackId,
        /// The leaf's number.
        frame: u32,
    },
    /// A sample and its stack.
    Sample(Sample, StackId),
    /// Frames and stacks are numbered afresh from here.
    Forget,
    /// Anything else.
    Event(Event),
}

/// Reads a recording as a stream, up to its last whole block.
pub struct Reader<R> {
    input: R,
    block: Vec<u8>,
    position: usize,
    frames: u32,
    nodes: StackId,
    ended: bool,
    damaged: bool,
}

impl<R: Read> Reader<R> {
    /// Checks the header.
    pub fn new(mut input: R) -> Result<Self, ReadError> {
        let header = read_up_to(&mut input, MAGIC.len() + 4)?;
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        if magic.is_empty() || !MAGIC.starts_with(magic) {
            return Err(ReadError::NotARecording);
        }
        match version.try_into().map(u32::from_le_bytes) {
            Ok(0) => return Err(ReadError::NotARecording),
            Ok(version) if version > VERSION => return Err(ReadError::TooNew(version)),
            _ => {}
        }
        let block = Vec::new();
        Ok(Self { input, block, position: 0, frames: 0, nodes: 0, ended: false, damaged: false })
    }

    /// The next record, or `None` where the usable part ends.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        while !self.damaged {
            if self.position == self.block.len() && !self.load_block()? {
                break;
            }
            match self.decode() {
                Ok(Some(record)) => return Ok(Some(record)),
                Ok(None) => {}
                Err(_) => self.damaged = true,
            }
        }
        Ok(None)
    }

    /// Once all records are read: what is wrong with the file, if anything.
    pub fn defect(&self) -> Option<&'static str> {
        if self.damaged {
            Some("the recording is damaged; this is what comes before the damage")
        } else if !self.ended {
            Some("the recording was cut short; this is what its whole blocks hold")
        } else {
            None
        }
    }

    fn load_block(&mut self) -> io::Result<bool> {
        let Ok(length) = read_up_to(&mut self.input, 4)?.try_into().map(u32::from_le_bytes) else {
            return Ok(false);
        };
        let length = (length as usize).min(BLOCK_LIMIT);
        let packed = read_up_to(&mut self.input, length)?;
        if packed.len() < length {
            return Ok(false);
        }
        let unpacked = zstd::bulk::decompress(&packed, BLOCK_LIMIT);
        self.damaged = unpacked.is_err();
        (self.block, self.position) = (unpacked.unwrap_or_default(), 0);
        Ok(!self.damaged)
    }

    /// Decodes one record; `None` if it is of a kind that a later version added.
    fn decode(&mut self) -> postcard::Result<Option<Record>> {
        let ((tag, body), rest) =
            postcard::take_from_bytes::<(u8, &[u8])>(&self.block[self.position..])?;
        self.position = self.block.len() - rest.len();
        let require = |holds: bool| holds.then_some(()).ok_or(postcard::Error::SerdeDeCustom);
        Ok(Some(match tag {
            tag::FRAME => {
                self.frames += 1;
                Record::Frame(postcard::from_bytes(body)?)
            }
            tag::NODE => {
                let (distance, frame): (StackId, u32) = postcard::from_bytes(body)?;
                self.nodes += 1;
                require((1..=self.nodes).contains(&distance) && frame < self.frames)?;
                Record::Node { parent: self.nodes - distance, frame }
            }
            tag::SAMPLE => {
                let (stack, sample) = postcard::from_bytes(body)?;
                require(stack <= self.nodes)?;
                Record::Sample(sample, stack)
            }
            tag::FORGET => {
                (self.frames, self.nodes) = (0, 0);
                Record::Forget
            }
            tag::EVENT => match postcard::from_bytes(body) {
                // serde's answer to a variant that it doesn't know.
                Err(postcard::Error::SerdeDeCustom) => return Ok(None),
                event => {
                    self.ended |= matches!(event, Ok(Event::End(_)));
                    Record::Event(event?)
                }
            },
            _ => return Ok(None),
        }))
    }
}

fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
