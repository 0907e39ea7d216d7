//! What a control frame runs.

use std::rc::Rc;

use stackbraid_profile::{Frame, Stack};
use stackbraid_snapshot::Address;

use super::class::Class;
use super::error::NamingError;
use super::iseq::Iseq;
use super::lookup::{Lookup, MAX_NESTING};
use super::method_entry::{CMethod, Definition, MethodEntry};
use crate::stack::control::{ControlFrame, FrameKind, me_crefs};

pub enum Named {
    Ruby {
        iseq: Rc<Iseq>,
        prefix: Option<Rc<str>>,
        /// The id by which it was called, if it is a method.
        called_as: Option<u64>,
        /// The methods that have left the stack on the way to it.
        tail_callers: Stack,
    },
    C(Rc<CMethod>, Rc<Frame>),
    Lost(NamingError),
}

impl Named {
    pub(super) fn of(lookup: &mut Lookup<'_>, frame: &ControlFrame, is_top: bool) -> Self {
        let named = match frame.kind {
            FrameKind::Unreadable => Err(NamingError::NoFlags),
            FrameKind::C => c_frame(lookup, frame),
            FrameKind::Ruby { .. } => ruby_frame(lookup, frame, is_top),
        };
        named.unwrap_or_else(Self::Lost)
    }

    /// Whether its words contradict one another, as in a frame that is half written.
    pub fn is_torn(&self) -> bool {
        use NamingError::*;
        matches!(self, Self::Lost(NoFlags | OtherMethod | WrongType(_)))
    }

    pub fn c_method(&self) -> Option<&CMethod> {
        match self {
            Self::C(method, _) => Some(method),
            _ => None,
        }
    }
}

fn prefix_of(lookup: &mut Lookup<'_>, owner: &Class) -> Rc<str> {
    let prefix = lookup.prefix(owner);
    // An anonymous class may yet get a name.
    lookup.has_met_young |= prefix.is_empty() && owner.may_get_name();
    prefix
}

fn c_frame(lookup: &mut Lookup<'_>, frame: &ControlFrame) -> Result<Named, NamingError> {
    match lookup.method_entry(frame.me_cref)?.method() {
        Some((owner, Definition::Cfunc(method))) => {
            Ok(Named::C(Rc::clone(method), method.frame(&prefix_of(lookup, owner))))
        }
        _ => Err(NamingError::OtherMethod),
    }
}

fn ruby_frame(
    lookup: &mut Lookup<'_>,
    frame: &ControlFrame,
    is_top: bool,
) -> Result<Named, NamingError> {
    let iseq = lookup.iseq(frame.iseq)?;
    let (mut prefix, mut called_as) = (None, None);
    if let Some(own_method) = iseq.identity.method
        && let Some(entry) = method_of(lookup, frame.ep)?
        && let Some((owner, definition)) = entry.method()
    {
        match *definition {
            Definition::Iseq { iseq: method, called_as: id } if method == own_method => {
                called_as = iseq.identity.is_method().then_some(id);
            }
            Definition::Bmethod => {}
            _ if is_top => return Err(NamingError::OtherMethod),
            _ => {}
        }
        prefix = Some(prefix_of(lookup, owner));
    }
    Ok(Named::Ruby { iseq, prefix, called_as, tail_callers: Stack::new() })
}

/// The first method entry in a chain of environments, as `rb_vm_frame_method_entry` finds it.
fn method_of(lookup: &mut Lookup<'_>, ep: Address) -> Result<Option<Rc<MethodEntry>>, NamingError> {
    for address in me_crefs(lookup.frozen, ep, MAX_NESTING) {
        let entry = lookup.method_entry(address.ok_or(NamingError::ClassUnknown)?)?;
        if entry.method().is_some() {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}
