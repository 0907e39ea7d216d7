//! Native frames that are made once, and shared by every stack that has them.

use std::cell::OnceCell;
use std::rc::Rc;

use stackbraid_profile::{Frame, Role};

/// A frame in both the roles that it can have.
#[derive(Debug)]
pub(crate) struct EitherRole {
    work: Rc<Frame>,
    plumbing: OnceCell<Rc<Frame>>,
}

impl EitherRole {
    pub fn new(frame: Frame) -> Self {
        Self { work: Rc::new(frame), plumbing: OnceCell::new() }
    }

    pub fn weight(&self) -> usize {
        2 * size_of::<Frame>() + self.work.name.len()
    }

    pub fn get(&self, is_plumbing: bool) -> Rc<Frame> {
        let as_plumbing = || Rc::new(Frame { role: Role::Plumbing, ..(*self.work).clone() });
        Rc::clone(if is_plumbing { self.plumbing.get_or_init(as_plumbing) } else { &self.work })
    }
}

/// The frames that tail calls removed between a call and the next frame.
#[derive(Debug, Default)]
pub struct TailCalls {
    pub(crate) frames: Vec<EitherRole>,
    /// The function that was called, as a runtime that names it would vouch for it.
    pub(crate) recorded_first: Option<EitherRole>,
    /// Direct jumps lead from the one to the other.
    pub has_path: bool,
    /// A jump through a pointer could lead there.
    pub has_indirect_jump: bool,
}

impl TailCalls {
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>() + self.frames.iter().map(EitherRole::weight).sum::<usize>()
    }

    /// The frames, root first. `recorded` says that the runtime itself names the first.
    pub fn frames(&self, recorded: bool, is_plumbing: bool) -> impl Iterator<Item = Rc<Frame>> {
        let first = if recorded { self.recorded_first.as_ref() } else { None };
        let rest = self.frames.iter().skip(first.is_some().into());
        first.into_iter().chain(rest).map(move |frame| frame.get(is_plumbing))
    }
}
