//! Functions: the frames that differ only in their line, or in how they ran.

use super::table::{Table, number};
use crate::Frame;

/// Frames grouped by function.
pub struct FunctionIndex<'a> {
    /// One frame of each function; one that has a file, if any has.
    pub functions: Vec<&'a Frame>,
    /// For each frame, its function.
    pub of_frame: Vec<usize>,
}

/// What tells apart two functions of the same name.
pub fn place(frame: &Frame) -> Option<&str> {
    frame.code.as_ref().map(|at| at.module.file_name()).or(frame.file.as_deref())
}

impl<'a> FunctionIndex<'a> {
    /// Groups these frames.
    pub fn of(frames: &'a [Frame]) -> Self {
        let (mut keys, mut functions) = (Table::default(), Vec::<&Frame>::new());
        let of_frame = frames.iter().map(|frame| {
            let id = number(&mut keys, (frame.kind, &frame.name, place(frame))) as usize;
            match functions.get_mut(id) {
                None => functions.push(frame),
                Some(known) if known.file.is_none() => *known = frame,
                Some(_) => {}
            }
            id
        });
        let of_frame = of_frame.collect();
        Self { functions, of_frame }
    }
}
