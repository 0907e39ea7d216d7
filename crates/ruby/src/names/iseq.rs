//! An instruction sequence (`rb_iseq_t`), and the frames that run it.

use std::cell::{OnceCell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_profile::{Frame, Kind, Role};
use stackbraid_snapshot::{Address, Fields, WORD};

use super::call_site::{Bytecode, CallSite};
use super::lines::Lines;
use crate::layout::iseq::kind;
use crate::object::{Objects, Slot};

/// An iseq's body, as it was read.
pub struct Body {
    bytes: Vec<u8>,
}

impl Body {
    pub fn read(objects: Objects<'_>, slot: &Slot) -> Option<Self> {
        let address = slot.pointer_at(objects.layout.iseq_body)?;
        Some(Self { bytes: objects.memory.bytes(address, objects.layout.iseq_body_length())? })
    }

    pub fn lines(&self, objects: Objects<'_>) -> Option<Lines> {
        Lines::read(objects, &self.bytes)
    }

    /// The iseq in whose scope it runs, and from which it takes its label.
    pub fn enclosing(&self, objects: Objects<'_>) -> Option<Address> {
        let is_nested = matches!(
            self.bytes.u32_at(objects.layout.iseq_type)?,
            kind::BLOCK | kind::RESCUE | kind::ENSURE | kind::EVAL | kind::PLAIN
        );
        if is_nested { self.bytes.pointer_at(objects.layout.iseq_parent)?.non_null() } else { None }
    }
}

/// What an iseq is called, and where it lies.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    /// The values that a frame's pc can have.
    pub code: RangeInclusive<Address>,
    kind: u32,
    pub file: Rc<str>,
    /// The label of the method, class body or file that it lies in.
    pub scope: Rc<str>,
    /// That scope's iseq, if it is a method.
    pub method: Option<Address>,
    /// How many blocks lie between it and that scope, itself included.
    blocks: u32,
    is_in_block: bool,
}

impl Identity {
    pub fn read(
        objects: Objects<'_>,
        address: Address,
        body: &Body,
        enclosing: Option<&Self>,
    ) -> Option<Self> {
        let fields = &body.bytes;
        let (kind, start) = (
            fields.u32_at(objects.layout.iseq_type)?,
            fields.pointer_at(objects.layout.iseq_encoded)?,
        );
        // Where the path is not the real path, an Array has both.
        let path = fields.pointer_at(objects.layout.iseq_path)?;
        let file = objects.string(objects.element(path, 0).unwrap_or(path))?;
        let (scope, method) = match enclosing {
            Some(enclosing) => (Rc::clone(&enclosing.scope), enclosing.method),
            None => (
                objects.string(fields.pointer_at(objects.layout.iseq_label)?)?.into(),
                (kind == kind::METHOD).then_some(address),
            ),
        };
        Some(Self {
            code: start..=start + u64::from(fields.u32_at(objects.layout.iseq_size)?) * WORD,
            kind,
            file: enclosing
                .filter(|outer| *outer.file == *file)
                .map_or_else(|| file.into(), |outer| Rc::clone(&outer.file)),
            scope,
            method,
            blocks: enclosing
                .map_or(0, |enclosing| enclosing.blocks + u32::from(kind == kind::BLOCK)),
            is_in_block: enclosing.is_some_and(|enclosing| {
                enclosing.is_in_block || matches!(kind, kind::BLOCK | kind::PLAIN)
            }),
        })
    }

    pub fn is_method(&self) -> bool {
        self.kind == kind::METHOD
    }

    pub fn is_block(&self) -> bool {
        self.kind == kind::BLOCK
    }

    /// Ruby 3.4's label, but that the frames which it hides say what they are.
    fn label(&self, prefix: &str) -> String {
        let handler = match self.kind {
            kind::RESCUE => "rescue in ",
            kind::ENSURE => "ensure in ",
            _ => "",
        };
        match self.blocks {
            _ if !self.is_in_block => format!("{handler}{prefix}{}", self.scope),
            ..=1 => format!("{handler}block in {prefix}{}", self.scope),
            levels => format!("{handler}block ({levels} levels) in {prefix}{}", self.scope),
        }
    }
}

/// How a frame runs an iseq.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FrameKey {
    pub pc: Address,
    pub compiled: bool,
    pub line_approximate: bool,
}

/// A server has Rack's `env` among so many of its first variables.
pub const FIRST_LOCALS: usize = 4;

/// A frame, and the prefix that its label was made with.
type PrefixedFrame = (Option<Rc<str>>, Rc<Frame>);

pub struct Iseq {
    pub identity: Identity,
    real_path: Option<Rc<str>>,
    lines: Lines,
    pub local_count: u64,
    /// The IDs of its first variables, and then zeros. Parameters come first.
    pub first_locals: [u64; FIRST_LOCALS],
    frames: RefCell<FxHashMap<FrameKey, PrefixedFrame>>,
    pub(super) bytecode: Bytecode,
    /// By the pc of a frame that is calling; `None` where no tail call can follow.
    pub(super) call_sites: RefCell<FxHashMap<Address, Option<CallSite>>>,
    pub(super) tail_calls: OnceCell<Vec<CallSite>>,
}

impl Iseq {
    pub fn read(
        objects: Objects<'_>,
        body: &Body,
        identity: Identity,
        lines: Lines,
    ) -> Option<Self> {
        let words = body.bytes.u32_at(objects.layout.iseq_size)?.into();
        let call_data = body.bytes.pointer_at(objects.layout.iseq_call_data)?;
        let bytecode = Bytecode { start: *identity.code.start(), words, call_data };
        let real_path = objects.element(body.bytes.pointer_at(objects.layout.iseq_path)?, 1);
        let real_path = real_path.and_then(|path| objects.string(path)).map(Rc::from);
        let local_count = body.bytes.u32_at(objects.layout.iseq_local_count)?.into();
        let table = body.bytes.pointer_at(objects.layout.iseq_local_table)?;
        let mut first_locals = [0; FIRST_LOCALS];
        for (id, index) in first_locals.iter_mut().zip(0..local_count) {
            *id = objects.memory.word(table + index * WORD)?;
        }
        let (frames, call_sites, tail_calls) = Default::default();
        Some(Self {
            identity,
            real_path,
            lines,
            local_count,
            first_locals,
            frames,
            bytecode,
            call_sites,
            tail_calls,
        })
    }

    /// Takes over the frames of the iseq that had its address before a collection, if that one had
    /// the same name and lines. Mostly it is the very same. Says whether it did.
    pub fn take_over(&self, earlier: &Self) -> bool {
        let is_equal = (&self.identity, &self.real_path, &self.lines, self.bytecode)
            == (&earlier.identity, &earlier.real_path, &earlier.lines, earlier.bytecode);
        if is_equal {
            // A fork shares the earlier one with its parent, so that is left as it is.
            self.frames.borrow_mut().clone_from(&earlier.frames.borrow());
            // Each use of a site is checked against its inline cache.
            self.call_sites.borrow_mut().clone_from(&earlier.call_sites.borrow());
        }
        is_equal
    }

    /// Roughly the memory that it takes, with the frames that it will have.
    pub fn weight(&self) -> usize {
        1024 + self.lines.size()
    }

    pub fn frame(&self, prefix: Option<&Rc<str>>, mut key: FrameKey) -> Rc<Frame> {
        let code = &self.identity.code;
        if !code.contains(&key.pc) {
            key.pc = *code.start();
        }
        let mut frames = self.frames.borrow_mut();
        if let Some((_, frame)) = frames.get(&key).filter(|(known, _)| known.as_ref() == prefix) {
            return Rc::clone(frame);
        }
        let is_handler = matches!(self.identity.kind, kind::RESCUE | kind::ENSURE);
        let frame = Rc::new(Frame {
            role: if is_handler { Role::Handler } else { Role::Work },
            file: Some(Rc::clone(&self.identity.file)),
            real_path: self.real_path.clone(),
            // The pc has already moved past the instruction that is running.
            line: self.lines.at((key.pc.above(*code.start()) / WORD).saturating_sub(1)),
            compiled: key.compiled,
            line_approximate: key.line_approximate,
            ..Frame::new(Kind::Ruby, self.identity.label(prefix.map_or("", |prefix| prefix)))
        });
        frames.insert(key, (prefix.cloned(), Rc::clone(&frame)));
        frame
    }
}
