//! The frames that ZJIT runs from Ruby 4.1 on. Their `pc` and `iseq` are left as an earlier frame had
//! them. `jit_return` points into the machine stack, just above the address of a `zjit_jit_frame_t`
//! that has the true ones (`CFP_ZJIT_FRAME` in zjit.h).

use stackbraid_runtime::Pages;
use stackbraid_snapshot::{Address, Fields, Frozen, Memory, WORD};

use super::control::{ControlFrame, FrameKind};
use crate::layout::{Layout, ec};
use crate::object::Objects;

/// Whether a frame with this `jit_return` is one. YJIT's point at code.
pub fn runs(layout: &Layout, memory: &dyn Memory, context: Address, jit_return: Address) -> bool {
    is_on_machine_stack(layout, |at| memory.word(at), context, jit_return)
}

fn is_on_machine_stack(
    layout: &Layout,
    word: impl Fn(Address) -> Option<u64>,
    context: Address,
    at: Address,
) -> bool {
    let machine = context + layout.ec_stack_start;
    let bounds = || word(machine).zip(word(machine + ec::STACK_MAXSIZE));
    layout.has_zjit_frames
        && !at.is_null()
        && bounds().is_some_and(|(start, size)| Address(start).above(at) <= size)
}

/// Gives such frames their true `pc` and `iseq`. A `zjit_jit_frame_t` is never freed.
pub fn resolve(live: Objects<'_>, frozen: &Frozen, context: Address, frames: &mut [ControlFrame]) {
    if !live.layout.has_zjit_frames {
        return;
    }
    let pages = Pages::new(live.memory);
    for frame in frames.iter_mut().filter(|frame| matches!(frame.kind, FrameKind::Ruby { .. })) {
        if is_on_machine_stack(live.layout, |at| frozen.word(at), context, frame.jit_return) {
            let fields =
                frozen.pointer(frame.jit_return - WORD).and_then(|at| pages.bytes(at, 2 * WORD));
            match fields.and_then(|fields| fields.pointer_at(0).zip(fields.pointer_at(WORD))) {
                Some(place) => (frame.pc, frame.iseq) = place,
                None => frame.kind = FrameKind::Unreadable,
            }
        }
    }
}
