//! Each control frame's `self` and variables, for `snapshot --locals`.

mod environment;
mod inspect;
mod literals;

use stackbraid_profile::{Local, Locals};
use stackbraid_runtime::{FrameLocals, Pages, StackLocals};
use stackbraid_snapshot::{Address, Frozen, WORD};

use self::environment::{Content, variables};
pub use self::inspect::{Inspect, Limits};
use crate::layout::{Feature, cfp, ec};
use crate::object::Heap;
use crate::stack::control::{self, ControlFrame, FrameKind};
use crate::stack::zjit;

/// A variable gets room for a long SQL statement. `self` repeats from frame to frame, and gets less.
const VARIABLE: Limits = Limits { depth: 4, bytes: 2048 };
const RECEIVER: Limits = Limits { depth: 2, bytes: 200 };

/// Reads the variables of a context's frames, and the objects that they refer to as those are now.
pub fn read(live: Heap<'_>, frozen: &Frozen, context: Address) -> Option<StackLocals> {
    if !live.objects.layout.has(Feature::Values) {
        return None;
    }
    let mut controls = Vec::new();
    let has_root = control::read(live.objects.layout, frozen, context, &mut controls)?;
    zjit::resolve(live.objects, frozen, context, &mut controls);
    let pages = Pages::new(live.objects.memory);
    let heap = live.with_memory(&pages);
    let mut inspect = Inspect::new(heap, main_object(heap));
    // From the leaf, which matters most if the stack has too many values.
    let mut frames: Vec<_> =
        controls.iter().rev().map(|frame| read_frame(heap, frozen, frame, &mut inspect)).collect();
    frames.reverse();
    let collector = live.collector;
    let before = collector.and_then(|collector| collector.frozen(frozen));
    let after = collector.and_then(|collector| collector.live(live.objects.memory));
    let has_collected =
        before.zip(after).is_none_or(|(before, after)| after.epoch() > before.epoch());
    Some(StackLocals { frames, has_root, has_collected })
}

fn read_frame(
    heap: Heap<'_>,
    frozen: &Frozen,
    frame: &ControlFrame,
    inspect: &mut Inspect<'_>,
) -> FrameLocals {
    let mut read = || {
        let receiver = inspect.text(frozen.pointer(frame.address + cfp::SELF)?, RECEIVER);
        let variables = variables(heap, frozen, frame)?.into_iter().map(|variable| Local {
            name: variable.name,
            value: match variable.content {
                Content::Value(value) => inspect.text(value, VARIABLE),
                Content::Block => "#<Proc>".into(),
            },
            is_outer: variable.is_outer,
            may_be_stale: false,
        });
        Some(Locals { receiver, variables: variables.collect() })
    };
    match frame.kind {
        FrameKind::Ruby { .. } => read().map_or(FrameLocals::Unreadable, FrameLocals::Read),
        FrameKind::C => FrameLocals::Native,
        FrameKind::Unreadable => FrameLocals::Unreadable,
    }
}

/// The object that `inspect` calls `main`. It is the `self` of the main thread's root frame.
fn main_object(heap: Heap<'_>) -> Option<Address> {
    let (memory, layout) = (heap.objects.memory, heap.objects.layout);
    let context =
        memory.pointer(memory.pointer(heap.vm + layout.vm_main_thread)? + layout.thread_ec)?;
    let words = memory.word(context + ec::VM_STACK_SIZE)?;
    let end = memory.pointer(context + ec::VM_STACK)? + words.wrapping_mul(WORD);
    memory.pointer(end - layout.frame_size + cfp::SELF)
}
