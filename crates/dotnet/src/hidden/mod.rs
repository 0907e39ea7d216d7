//! The frames that one machine frame stands for.
//!
//! ```text
//! Main ──inlined──▶ Hoge ──call──▶ Big ──jump──▶ Fuga      the source
//! Main ────────────────────────────────────────▶ Fuga      the machine stack
//! ```
//!
//! The machine code says which method a call leads to (`Big`). IL says by which inlined methods the
//! statement can get there (`paths`, `choice`). If the next frame is another method's, the callee
//! has left by a jump (`tail_calls`).

mod choice;
mod merge;
mod next;
mod paths;
mod position;
mod tail_calls;

use stackbraid_profile::{Certainty, Frame};
use stackbraid_snapshot::Address;

use self::choice::Caller;
pub use self::next::Next;
use self::paths::Goal;
use crate::model::{Body, MethodDesc};
use crate::vm::{Callee, Vm};

/// Root first: the body's own method, and those hidden between it and `next`.
pub fn frames(vm: Vm<'_>, body: &Body, pc: Address, is_calling: bool, next: &Next) -> Vec<Frame> {
    let caller = Caller::new(vm, body);
    if is_calling
        && let Ok(index) = body.listing(vm).transfers.binary_search_by_key(&pc, |call| call.end)
        && let Some(frames) = through_call(vm, &caller, index, next)
    {
        return frames;
    }
    caller.at_instruction(pc - u64::from(is_calling))
}

/// `None` if nothing is known of the callee that IL could be checked against.
fn through_call(vm: Vm<'_>, caller: &Caller<'_>, index: usize, next: &Next) -> Option<Vec<Frame>> {
    let call = caller.body.listing(vm).transfers[index];
    let callee = vm.follow(call.target);
    let is_computed = matches!(callee, Callee::Computed);
    if let Callee::Managed(MethodDesc::Defined(called), code) = &callee
        && let Some(left) = tail_calls::between(vm, called, code.as_deref(), next)
    {
        return Some([caller.to_method(index, called, false)?, left].concat());
    }
    match next {
        Next::Managed(MethodDesc::Defined(method)) => caller.to_method(index, method, is_computed),
        Next::Managed(MethodDesc::Stub(name)) if &**name == "IL_STUB_PInvoke" => {
            // The stub is the frame of the extern method, which has no code of its own.
            let mut frames = caller.to(index, Goal::Extern)?;
            let declared = frames.last_mut()?;
            declared.recovered.take_if(|(_, certainty)| *certainty != Certainty::Ambiguous);
            Some(frames)
        }
        Next::Native { is_in_runtime, .. } if call.is_through_register || !is_in_runtime => {
            caller.to(index, Goal::Extern)
        }
        Next::Managed(_) | Next::Stub if is_computed => caller.to(index, Goal::Dispatch),
        _ => None,
    }
}
