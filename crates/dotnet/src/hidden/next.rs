//! What a search for hidden frames leads to, and what stands in if it fails.

use stackbraid_profile::{Certainty, Frame, Recovered, Role};
use stackbraid_snapshot::Address;

use crate::model::MethodDesc;

/// What lies directly leafward of a managed frame.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Next {
    /// Nothing that it has called.
    Nothing,
    /// A stub, on the way to a method.
    Stub,
    Managed(MethodDesc),
    Native {
        function: Option<Address>,
        is_in_runtime: bool,
    },
}

/// Stands where IL shows that a method is missing, but not which.
pub fn gap(how: Recovered) -> Frame {
    tracing::debug!(
        ?how,
        "gap [hidden caller]: no call in the IL leads to the next frame's method"
    );
    let recovered = Some((how, Certainty::Ambiguous));
    Frame { recovered, ..(*Frame::gap(Role::Work, "hidden caller")).clone() }
}
