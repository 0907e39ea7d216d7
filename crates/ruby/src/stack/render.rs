//! From the strands of a braid to the frames of a profile.

use std::fmt::Display;
use std::rc::Rc;

use stackbraid_profile::{Frame, Kind, Quality, Role, Stack};
use stackbraid_unwind::{Location, MachineFrame, Place, push_hidden_callers};

use super::braid::{Part, Strand};
use super::frames::Frames;
use crate::names::{FrameKey, Named, NamingError};

thread_local! {
    static JIT_FRAMES: [Rc<Frame>; 2] =
        ["[yjit]", "[zjit]"].map(|name| Rc::new(Frame { role: Role::Plumbing, ..Frame::new(Kind::Jit, name) }));
}

/// Puts the frames in an empty `stack`, and returns [`Quality::Partial`] if there is a gap among them.
/// `note` is told each machine frame's index and its place in the stack.
pub fn render(
    frames: &Frames<'_>,
    strands: &[Strand],
    stack: &mut Stack,
    mut note: impl FnMut(usize, usize),
) -> Quality {
    let is_ruby = |strand: &Strand| matches!(strand, Strand::Ruby { .. } | Strand::C { .. });
    let start_up = strands.iter().position(is_ruby).unwrap_or(0);
    let mut was_plumbing = false;
    for (position, &strand) in strands.iter().enumerate() {
        match strand {
            Strand::Machine { index, is_plumbing } => {
                let frame = &frames.machine[index];
                let is_start_up = position < start_up
                    && frame.location().is_some_and(|at| starts_ruby(frames, at));
                let is_plumbing = is_plumbing || is_start_up;
                let before = strands[..position].last();
                push_tail_callers(frames, before, index, was_plumbing && is_plumbing, stack);
                note(index, stack.len());
                stack.push(machine_frame(frames, frame, is_plumbing));
                was_plumbing = is_plumbing;
            }
            Strand::Ruby { index, compiled } => push_control_frame(frames, index, compiled, stack),
            Strand::C { index, .. } => push_control_frame(frames, index, false, stack),
            Strand::ControlsCut => {
                stack.push(gap(
                    Role::RuntimeGap,
                    "Ruby stack cut",
                    "the root of the VM stack was not copied",
                ));
            }
            Strand::Unaligned(mismatch) => {
                stack.push(gap(
                    Role::OrderGap,
                    "order of Ruby and native frames unknown",
                    mismatch,
                ));
            }
        }
    }
    if stack.iter().any(|frame| frame.kind == Kind::Gap) {
        Quality::Partial
    } else {
        Quality::Exact
    }
}

/// Whether a frame rootward of all Ruby code is libc's or Ruby's, and not an embedding program's.
fn starts_ruby(frames: &Frames<'_>, location: &Location) -> bool {
    location.is_in(&frames.vm_functions.library)
        || location.object.as_ref().is_some_and(|object| {
            ["ruby", "libc.so", "libc-", "libpthread", "ld-"]
                .iter()
                .any(|name| object.binary.module.file_name().starts_with(name))
        })
}

fn push_tail_callers(
    frames: &Frames<'_>,
    before: Option<&Strand>,
    index: usize,
    amid_plumbing: bool,
    stack: &mut Stack,
) {
    let callee = &frames.machine[index];
    match before {
        // The call was through a pointer, but the method entry says where that led.
        Some(&Strand::C { index: method, is_calling: true }) => {
            let called = frames.named[method].c_method().zip(callee.location());
            let hidden = called
                .and_then(|(method, location)| frames.code.tail_calls(method.function, location));
            stack.extend(hidden.iter().flat_map(|hidden| hidden.frames(true, false)));
        }
        Some(before) if index > 0 => {
            let leads_back_to_ruby = matches!(before, Strand::Ruby { .. })
                && matches!(frames.vm_functions.part(callee), Part::Exec { .. });
            push_hidden_callers(
                frames.code,
                &frames.machine[index - 1],
                callee,
                amid_plumbing && !leads_back_to_ruby,
                stack,
            );
        }
        _ => {}
    }
}

fn machine_frame(frames: &Frames<'_>, frame: &MachineFrame, is_plumbing: bool) -> Rc<Frame> {
    match &frame.place {
        Place::Compiled(location) => location.frame(is_plumbing),
        Place::Generated { .. } => {
            JIT_FRAMES.with(|jits| Rc::clone(&jits[usize::from(frames.jit.is_zjit.get())]))
        }
        Place::Gap(reason) => Frame::gap(Role::MachineGap, reason.label()),
    }
}

fn push_control_frame(frames: &Frames<'_>, index: usize, compiled: bool, stack: &mut Stack) {
    let pc = frames.controls[index].pc;
    let frame = match &frames.named[index] {
        Named::Ruby { iseq, prefix, tail_callers, .. } => {
            stack.extend_from_slice(tail_callers);
            // JIT code saves its pc only before a call that could ask for it.
            let is_top = index + 1 == frames.controls.len();
            let is_stale = !iseq.identity.code.contains(&pc);
            let is_jit = |frame: &MachineFrame| matches!(frame.place, Place::Generated { .. });
            if is_stale && !(is_top && frames.machine.iter().any(is_jit)) {
                Err(NamingError::PcOutsideIseq)
            } else {
                let line_approximate = is_stale || compiled && is_top;
                Ok(iseq.frame(prefix.as_ref(), FrameKey { pc, compiled, line_approximate }))
            }
        }
        Named::C(_, frame) => Ok(Rc::clone(frame)),
        Named::Lost(reason) => Err(*reason),
    };
    stack.push(
        frame.unwrap_or_else(|reason| {
            gap(Role::RuntimeGap, "Ruby frame whose name is gone", reason)
        }),
    );
}

pub fn gap(role: Role, label: &str, reason: impl Display) -> Rc<Frame> {
    tracing::debug!("gap [{label}]: {reason}");
    Frame::gap(role, label)
}
