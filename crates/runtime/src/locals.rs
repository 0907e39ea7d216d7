//! The variables of a stack's frames.

use std::collections::BTreeMap;

use stackbraid_profile::{Frame, Kind, Locals, Role, Stack};

/// What was read of one of a runtime's own frames.
#[derive(Debug)]
pub enum FrameLocals {
    /// It is a method written in C, which has no variables.
    Native,
    /// Its variables could not be read.
    Unreadable,
    /// They were read.
    Read(Locals),
}

/// The variables in a snapshot. They are read before its frames are named, while its thread may
/// still be stopped.
#[derive(Debug)]
pub struct StackLocals {
    /// One for each of the runtime's own frames, root first.
    pub frames: Vec<FrameLocals>,
    /// Otherwise the stack is cut, and begins with a gap.
    pub has_root: bool,
    /// The collector may have freed objects between the snapshot and their reading.
    pub has_collected: bool,
}

impl StackLocals {
    /// Gives them to their frames, by index in the stack that was read from the same snapshot.
    /// `stood_still` says that the thread has kept all its objects alive.
    pub fn place(self, stack: &Stack, stood_still: bool) -> BTreeMap<usize, Locals> {
        let is_own = |frame: &Frame| {
            frame.kind.is_method() && frame.recovered.is_none() || frame.role == Role::RuntimeGap
        };
        let own = stack.iter().enumerate().filter(|(_, frame)| is_own(frame));
        let mut placed = BTreeMap::new();
        for ((index, frame), read) in own.skip(usize::from(!self.has_root)).zip(self.frames) {
            match (frame.kind, read) {
                (Kind::Ruby, FrameLocals::Read(mut locals)) => {
                    for variable in &mut locals.variables {
                        // JIT code keeps its variables in registers, and stores them with its line.
                        variable.may_be_stale = frame.line_approximate && !variable.is_outer
                            || self.has_collected && !stood_still;
                    }
                    placed.insert(index, locals);
                }
                (Kind::Cfunc, FrameLocals::Native)
                | (Kind::Gap, _)
                | (_, FrameLocals::Unreadable) => {}
                _ => return BTreeMap::new(),
            }
        }
        placed
    }
}
