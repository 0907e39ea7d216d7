//! What no recording exceeds. The writer keeps within these, and the reader refuses the rest.

use std::borrow::Cow;
use std::io;
use std::rc::Rc;

use crate::{CodeAddress, Frame, Module, Role};

/// The bytes of a block, packed or unpacked.
pub const BLOCK: usize = 16 << 20;
/// The bytes of a frame's name or path.
const TEXT: usize = 64 << 10;
pub const DEPTH: usize = 100_000;
/// Frames and nodes since the tables were last reset.
pub const FRAMES: usize = 200_000;
pub const NODES: usize = 1_000_000;
/// A file may unpack to this much, and to `RATIO` times its size on top.
const UNPACKED: u64 = 64 << 20;
const RATIO: u64 = 200;

#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error("it has a name of more than {} KiB", TEXT >> 10)]
    Name,
    #[error("it has a stack deeper than {DEPTH} frames")]
    Depth,
    #[error("it defines more than {FRAMES} frames or {NODES} stacks at once")]
    Tables,
    #[error("it unpacks to more than {RATIO} times its size")]
    Unpacked,
}

impl From<Excess> for io::Error {
    fn from(excess: Excess) -> Self {
        Self::new(
            io::ErrorKind::InvalidData,
            format!("{excess}, which no recording by stackbraid does"),
        )
    }
}

/// How long a file must be that has unpacked to this much.
pub fn least_packed(unpacked: u64) -> u64 {
    unpacked.saturating_sub(UNPACKED).div_ceil(RATIO)
}

pub fn has_short_texts(frame: &Frame) -> bool {
    let module = frame.code.iter().flat_map(|at| [at.module.path.as_str(), &at.module.build_id]);
    module.chain([&*frame.name]).chain(frame.file.as_deref()).all(|text| text.len() <= TEXT)
}

pub fn shortened(frame: &Frame) -> Cow<'_, Frame> {
    if has_short_texts(frame) {
        return Cow::Borrowed(frame);
    }
    let short = |text: &str| match text.len() {
        ..=TEXT => text.to_owned(),
        _ => format!("{}…", &text[..text.floor_char_boundary(TEXT - '…'.len_utf8())]),
    };
    let code = frame.code.clone().map(|at| {
        let module = Module { path: short(&at.module.path), build_id: short(&at.module.build_id) };
        CodeAddress { module: module.into(), ..at }
    });
    let (name, file) =
        (short(&frame.name).into(), frame.file.as_deref().map(|file| short(file).into()));
    Cow::Owned(Frame { name, file, code, ..frame.clone() })
}

/// A stack that is too deep loses its root.
pub fn shallow(stack: &[Rc<Frame>]) -> Cow<'_, [Rc<Frame>]> {
    match stack.len() {
        ..=DEPTH => stack.into(),
        depth => [&[Frame::gap(Role::Work, "stack too deep")], &stack[depth - DEPTH + 1..]]
            .concat()
            .into(),
    }
}
