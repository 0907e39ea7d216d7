use std::io::{self, Write};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::blocks::Packer;
use super::layout::{MovedFrame, Node, StackId, tag};
use super::limits;
use super::samples::Recent;
use super::wire::{Wire, put_scalar};
use crate::{Event, Frame, Sample, Sink, ThreadKey};

/// A block is ended once it holds this much.
const BLOCK_TARGET: usize = 1 << 20;
/// Past these sizes the tables are reset, so that a long recording takes no more memory.
const MAX_FRAMES: usize = 40_000;
const MAX_NODES: usize = 400_000;
const MAX_THREADS: usize = 1000;

/// Writes a recording. Records gather in memory until [`flush`](Self::flush), which is also
/// where a failure to write is reported.
pub struct Writer<W> {
    packer: Packer<W>,
    failure: Option<io::Error>,
    block: Vec<u8>,
    body: Vec<u8>,
    recent: Recent,
    frames: FxHashMap<Rc<Frame>, u32>,
    /// The first frame of each function, and its offset.
    functions: FxHashMap<Frame, (u32, u64)>,
    /// Avoids hashing a frame's text. The `Rc` keeps the address from being used again.
    frames_by_address: FxHashMap<*const Frame, (Rc<Frame>, u32)>,
    nodes: FxHashMap<(StackId, u32), StackId>,
    /// A thread's next stack mostly begins like its last.
    last_stacks: FxHashMap<ThreadKey, Vec<(*const Frame, StackId)>>,
}

impl<W: Write> Writer<W> {
    /// Starts a recording by writing its header.
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = Self {
            packer: Packer::new(output)?,
            failure: None,
            block: Vec::new(),
            body: Vec::new(),
            recent: Recent::default(),
            functions: FxHashMap::default(),
            frames: FxHashMap::default(),
            frames_by_address: FxHashMap::default(),
            nodes: FxHashMap::default(),
            last_stacks: FxHashMap::default(),
        };
        writer.record(tag::PRIVATE, &());
        Ok(writer)
    }

    /// Writes out everything so far, as a block that a reader can use if we die.
    pub fn flush(&mut self) -> io::Result<()> {
        self.end_block();
        self.failure.take().map_or_else(|| self.packer.output.flush(), Err)
    }

    /// Flushes, and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        self.flush().map(|()| self.packer.output)
    }

    fn end_block(&mut self) {
        if !self.block.is_empty() && self.failure.is_none() {
            self.failure = self.packer.write(&self.block).err();
        }
        self.block.clear();
    }

    fn record(&mut self, tag: u8, body: &impl Wire) {
        self.body.clear();
        body.put(&mut self.body);
        put_scalar(&(tag, &self.body[..]), &mut self.block);
        self.end_full_block();
    }

    fn end_full_block(&mut self) {
        if self.block.len() >= BLOCK_TARGET {
            self.end_block();
        }
    }

    fn define(&mut self, id: u32, frame: &Frame) {
        let offset = frame.offset();
        match *self.functions.entry(frame.moved_to(None, 0)).or_insert((id, offset)) {
            (first, _) if first == id => self.record(tag::FRAME, &*limits::shortened(frame)),
            (original, from) => {
                let offset_change = offset.wrapping_sub(from) as i64;
                self.record(
                    tag::MOVED_FRAME,
                    &MovedFrame { original, line: frame.line, offset_change },
                );
            }
        }
    }

    fn frame_id(&mut self, frame: &Rc<Frame>) -> u32 {
        if let Some(&(_, id)) = self.frames_by_address.get(&Rc::as_ptr(frame)) {
            return id;
        }
        let next = self.frames.len() as u32;
        let id = *self.frames.entry(Rc::clone(frame)).or_insert(next);
        if id == next {
            self.define(id, frame);
        }
        self.frames_by_address.insert(Rc::as_ptr(frame), (Rc::clone(frame), id));
        id
    }

    fn stack_id(&mut self, thread: ThreadKey, stack: &[Rc<Frame>]) -> StackId {
        let mut path = self.last_stacks.remove(&thread).unwrap_or_default();
        let shared = path.iter().zip(stack).take_while(|(old, new)| old.0 == Rc::as_ptr(new));
        path.truncate(shared.count());
        let mut node = path.last().map_or(0, |&(_, node)| node);
        for frame in &stack[path.len()..] {
            let (parent, frame_id) = (node, self.frame_id(frame));
            let next = self.nodes.len() as StackId + 1;
            node = *self.nodes.entry((parent, frame_id)).or_insert(next);
            if node == next {
                self.record(
                    tag::NODE,
                    &Node { distance_to_parent: next - parent, frame: frame_id },
                );
            }
            path.push((Rc::as_ptr(frame), node));
        }
        self.last_stacks.insert(thread, path);
        node
    }

    fn bound_tables(&mut self) {
        if self.frames_by_address.len() > MAX_FRAMES || self.nodes.len() > MAX_NODES {
            self.record(tag::RESET, &());
            self.frames.clear();
            self.functions.clear();
            self.frames_by_address.clear();
            self.nodes.clear();
            self.last_stacks.clear();
        } else if self.last_stacks.len() > MAX_THREADS {
            self.last_stacks.clear();
        }
    }
}

impl<W: Write> Sink for Writer<W> {
    fn sample(&mut self, sample: &Sample, stack: &[Rc<Frame>]) {
        self.bound_tables();
        let stack = self.stack_id(sample.thread, &limits::shallow(stack));
        if std::mem::replace(&mut self.recent.labels, sample.labels) != sample.labels {
            self.record(tag::LABELS, &sample.labels);
        }
        let memory_bytes = sample.weights.memory_bytes;
        if std::mem::replace(&mut self.recent.memory_bytes, memory_bytes) != memory_bytes {
            self.record(tag::MEMORY, &memory_bytes);
        }
        self.recent.write(sample, stack, self.nodes.len() as StackId, &mut self.block);
        self.end_full_block();
    }

    fn event(&mut self, event: Event) {
        self.record(tag::EVENT, &event);
    }
}
