use std::io::{self, Read};
use std::rc::Rc;

use super::blocks::{Next, ReadError, Unpacker};
use super::layout::{MovedFrame, Node, StackId, tag};
use super::limits::{self, Excess};
use super::samples::Recent;
use super::wire::{DecodeError, Wire, take_scalar};
use crate::{Event, Frame, Sample, Sink};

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
    /// Frames and stacks are numbered from the start again.
    Reset,
    /// Anything else.
    Event(Event),
}

/// Reads a recording as a stream, up to its last whole block.
pub struct Reader<R> {
    unpacker: Unpacker<R>,
    block: Vec<u8>,
    position: usize,
    frames: Vec<Frame>,
    /// The depth of each stack.
    depths: Vec<u32>,
    recent: Recent,
    is_private: bool,
    ended: bool,
    damaged: bool,
}

/// Why a record can't be read.
enum Fault {
    Damage,
    Excess(Excess),
}

impl From<DecodeError> for Fault {
    fn from(_: DecodeError) -> Self {
        Self::Damage
    }
}

fn require(holds: bool, otherwise: Excess) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::Excess(otherwise)) }
}

impl<R: Read> Reader<R> {
    /// Checks the header.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let unpacker = Unpacker::new(input)?;
        let (block, frames, recent) = Default::default();
        Ok(Self {
            unpacker,
            block,
            position: 0,
            frames,
            depths: vec![0],
            recent,
            is_private: false,
            ended: false,
            damaged: false,
        })
    }

    /// The next record, or `None` where the usable part ends. Fails if the file is past a limit.
    pub fn next_record(&mut self) -> io::Result<Option<Record>> {
        while !self.damaged {
            if self.position == self.block.len() {
                self.position = 0;
                match self.unpacker.next(&mut self.block)? {
                    Next::Block => {}
                    Next::End => break,
                    Next::Damage => self.damaged = true,
                }
                continue;
            }
            let block = std::mem::take(&mut self.block);
            let mut rest = &block[self.position..];
            let decoded = self.decode(&mut rest);
            self.position = block.len() - rest.len();
            self.block = block;
            match decoded {
                Ok(Some(record)) => return Ok(Some(record)),
                Ok(None) => {}
                Err(Fault::Damage) => self.damaged = true,
                Err(Fault::Excess(excess)) => return Err(excess.into()),
            }
        }
        Ok(None)
    }

    /// Gives a sink the whole recording, as a recorder would. No record may have been read yet.
    pub fn replay(mut self, sink: &mut impl Sink) -> io::Result<()> {
        let (mut frames, mut nodes, mut stack) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(record) = self.next_record()? {
            match record {
                Record::Frame(frame) => frames.push(Rc::new(frame)),
                Record::Node { parent, frame } => nodes.push((parent, frame)),
                Record::Sample(sample, mut node) => {
                    stack.clear();
                    while node != 0 {
                        let (parent, frame) = nodes[node as usize - 1];
                        stack.push(Rc::clone(&frames[frame as usize]));
                        node = parent;
                    }
                    stack.reverse();
                    sink.sample(&sample, &stack);
                }
                Record::Reset => (frames, nodes) = (Vec::new(), Vec::new()),
                Record::Event(event) => sink.event(event),
            }
        }
        Ok(())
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

    /// Once a record is read: whether its titles hold arguments only if they were asked for, and
    /// its source files have checksums. Release 0.1.0 wrote whole command lines, and no checksums.
    pub fn is_private(&self) -> bool {
        self.is_private
    }

    fn define(&mut self, frame: Frame) -> Result<Record, Fault> {
        require(limits::has_short_texts(&frame), Excess::Name)?;
        require(self.frames.len() < limits::FRAMES, Excess::Tables)?;
        self.frames.push(frame.clone());
        Ok(Record::Frame(frame))
    }

    fn define_node(&mut self, Node { distance_to_parent, frame }: Node) -> Result<Record, Fault> {
        let parent =
            (self.depths.len() as StackId).checked_sub(distance_to_parent).ok_or(Fault::Damage)?;
        self.frames.get(frame as usize).ok_or(Fault::Damage)?;
        let depth = self.depths.get(parent as usize).ok_or(Fault::Damage)? + 1;
        require(depth as usize <= limits::DEPTH, Excess::Depth)?;
        require(self.depths.len() <= limits::NODES, Excess::Tables)?;
        self.depths.push(depth);
        Ok(Record::Node { parent, frame })
    }

    /// Takes one record off the bytes; `None` if it is only for the reader, or of an unknown kind.
    fn decode(&mut self, bytes: &mut &[u8]) -> Result<Option<Record>, Fault> {
        let newest = self.depths.len() as StackId - 1;
        let sample = |(stack, sample)| {
            if stack <= newest { Ok(Record::Sample(sample, stack)) } else { Err(Fault::Damage) }
        };
        if bytes[0] >= tag::SHORT_SAMPLE {
            return sample(self.recent.read(bytes, newest)?).map(Some);
        }
        // Whatever is left of a body holds the fields that later releases added.
        let (tag, mut body): (u8, &[u8]) = take_scalar(bytes)?;
        Ok(Some(match tag {
            tag::FRAME => self.define(Frame::take(&mut body)?)?,
            tag::MOVED_FRAME => {
                let MovedFrame { original, line, offset_change } = Wire::take(&mut body)?;
                let original = self.frames.get(original as usize).ok_or(Fault::Damage)?;
                let offset = original.offset().wrapping_add_signed(offset_change);
                self.define(original.moved_to(line, offset))?
            }
            tag::NODE => self.define_node(Node::take(&mut body)?)?,
            tag::SAMPLE => sample(Wire::take(&mut body)?)?,
            tag::RESET => {
                self.frames.clear();
                self.depths.truncate(1);
                Record::Reset
            }
            tag::LABELS => {
                self.recent.labels = Wire::take(&mut body)?;
                return Ok(None);
            }
            tag::MEMORY => {
                self.recent.memory_bytes = Wire::take(&mut body)?;
                return Ok(None);
            }
            tag::PRIVATE => {
                self.is_private = true;
                return Ok(None);
            }
            tag::EVENT => match Wire::take(&mut body) {
                Err(DecodeError::UnknownVariant) => return Ok(None),
                event => {
                    self.ended |= matches!(event, Ok(Event::End(_)));
                    Record::Event(event?)
                }
            },
            _ => return Ok(None),
        }))
    }
}
