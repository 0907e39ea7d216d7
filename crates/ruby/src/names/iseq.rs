//! An instruction sequence (`rb_iseq_t`), and the frames that run it.

use std::cell::{OnceCell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_profile::{Frame, Kind, Role};
use stackbraid_snapshot::{Address, Fields, WORD};

use super::call_site::{Bytecode, CallSite};
use super::lines::Lines;
use crate::layout::iseq;
use crate::object::{Objects, Slot};

mod kind {
    pub const METHOD: u32 = 1;
    pub const BLOCK: u32 = 2;
    pub const RESCUE: u32 = 4;
    pub const ENSURE: u32 = 5;
    pub const EVAL: u32 = 6;
    pub const MAIN: u32 = 7;
    pub const PLAIN: u32 = 8;
}

/// An iseq's body, as it was read.
pub struct Body {
    address: Address,
    bytes: Vec<u8>,
}

impl Body {
    pub fn read(objects: Objects<'_>, slot: &Slot) -> Option<Self> {
        let address = slot.pointer_at(iseq::BODY)?;
        Some(Self {
            address,
            bytes: objects
                .memory
                .bytes(address, objects.layout.iseq_parent + iseq::CALL_DATA + WORD)?,
        })
    }

    /// The iseq in whose scope it runs, and from which it takes its label.
    pub fn enclosing(&self, objects: Objects<'_>) -> Option<Address> {
        let is_nested = matches!(
            self.bytes.u32_at(iseq::TYPE)?,
            kind::BLOCK | kind::RESCUE | kind::ENSURE | kind::EVAL | kind::PLAIN
        );
        if is_nested { self.bytes.pointer_at(objects.layout.iseq_parent)?.non_null() } else { None }
    }
}

/// All that tells one iseq from another at the same address.
#[derive(Debug, PartialEq, Eq)]
pub struct Identity {
    body: Address,
    /// The values that a frame's pc can have.
    pub code: RangeInclusive<Address>,
    kind: u32,
    /// It is part of a file, of the main script or of Ruby itself, and not of an eval.
    pub is_loaded: bool,
    file: Rc<str>,
    /// The label of the method, class body or file that it lies in.
    scope: Rc<str>,
    /// The body of that scope's iseq, if it is a method.
    pub method_body: Option<Address>,
    /// How many blocks lie between it and that scope, itself included.
    blocks: u32,
    is_in_block: bool,
}

impl Identity {
    pub fn read(objects: Objects<'_>, body: &Body, enclosing: Option<&Self>) -> Option<Self> {
        let fields = &body.bytes;
        let (kind, start) = (fields.u32_at(iseq::TYPE)?, fields.pointer_at(iseq::ENCODED)?);
        // Where the path is not the real path, an Array has both. An eval has no real path.
        let path = fields.pointer_at(iseq::PATH)?;
        let (path, real_path) =
            objects.element(path, 0).zip(objects.element(path, 1)).unwrap_or((path, path));
        let file = objects.string(path)?;
        let (scope, method_body) = match enclosing {
            Some(enclosing) => (Rc::clone(&enclosing.scope), enclosing.method_body),
            None => (
                objects.string(fields.pointer_at(iseq::LABEL)?)?.into(),
                (kind == kind::METHOD).then_some(body.address),
            ),
        };
        Some(Self {
            body: body.address,
            code: start..=start + u64::from(fields.u32_at(iseq::SIZE)?) * WORD,
            kind,
            is_loaded: kind == kind::MAIN
                || kind != kind::EVAL && file.starts_with("<internal:")
                || enclosing
                    .map_or(real_path.0 > 0xff, |outer| outer.is_loaded && kind != kind::EVAL),
            file: enclosing
                .filter(|outer| *outer.file == *file)
                .map_or_else(|| file.into(), |outer| Rc::clone(&outer.file)),
            scope,
            method_body,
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

    /// Whether a pc could be taken for one of the other's.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.code.start() <= other.code.end() && other.code.start() <= self.code.end()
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

/// A frame, and the prefix that its label was made with.
type PrefixedFrame = (Option<Rc<str>>, Rc<Frame>);

pub struct Iseq {
    pub identity: Identity,
    real_path: Option<Rc<str>>,
    lines: Lines,
    /// The prefix that its frames last had.
    pub last_prefix: RefCell<Option<Rc<str>>>,
    frames: RefCell<FxHashMap<FrameKey, PrefixedFrame>>,
    pub(super) bytecode: Bytecode,
    /// By the pc of a frame that is calling; `None` where no tail call can follow.
    pub(super) call_sites: RefCell<FxHashMap<Address, Option<CallSite>>>,
    pub(super) tail_calls: OnceCell<Vec<CallSite>>,
}

impl Iseq {
    pub fn read(objects: Objects<'_>, body: &Body, identity: Identity) -> Option<Self> {
        let info = body.bytes.get(objects.layout.iseq_info as usize..)?;
        let words = body.bytes.u32_at(iseq::SIZE)?.into();
        let lines = Lines::read(objects.memory, info, words)?;
        let call_data = body.bytes.pointer_at(objects.layout.iseq_parent + iseq::CALL_DATA)?;
        let bytecode = Bytecode { start: *identity.code.start(), words, call_data };
        let real_path = objects.element(body.bytes.pointer_at(iseq::PATH)?, 1);
        let real_path = real_path.and_then(|path| objects.string(path)).map(Rc::from);
        let (last_prefix, frames, call_sites, tail_calls) = Default::default();
        Some(Self {
            identity,
            real_path,
            lines,
            last_prefix,
            frames,
            bytecode,
            call_sites,
            tail_calls,
        })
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
