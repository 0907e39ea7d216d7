//! From machine frames to the frames of a profile.

use stackbraid_profile::{Frame, Quality, Role, Stack};
use stackbraid_snapshot::Snapshot;

use crate::{Callee, Code, MachineFrame, Place, Walker};

/// Adds the functions that tail calls removed between a frame and the next one leafward.
pub fn push_hidden_callers(
    code: &Code,
    caller: &MachineFrame,
    callee: &MachineFrame,
    is_plumbing: bool,
    stack: &mut Stack,
) {
    if let Some(location) = callee.location()
        && let Some(Callee::Known(called)) = caller.callee(code)
        && let Some(hidden) = code.tail_calls(called, location)
    {
        stack.extend(hidden.frames(false, is_plumbing));
    }
}

/// Puts the stack of a thread that runs no known runtime in `stack`.
pub fn native_stack(code: &Code, snapshot: &Snapshot, stack: &mut Stack) -> Quality {
    let mut frames = Vec::new();
    Walker { code, stack: &snapshot.memory, anchors: &[], generated: None }.walk(
        snapshot.registers,
        None,
        &mut frames,
    );
    stack.clear();
    let mut quality = Quality::Exact;
    for (index, frame) in frames.iter().enumerate() {
        if let Some(caller) = frames[..index].last() {
            push_hidden_callers(code, caller, frame, false, stack);
        }
        match frame.place {
            Place::Compiled(ref location) => stack.push(location.frame(false)),
            Place::Gap(reason) => {
                quality = Quality::Partial;
                stack.push(Frame::gap(Role::MachineGap, reason.label()));
            }
            Place::Generated { .. } => unreachable!("only a runtime vouches for generated code"),
        }
    }
    quality
}
