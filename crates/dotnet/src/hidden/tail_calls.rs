//! Putting back the methods that left the stack by a jump.

use stackbraid_profile::{Certainty, Frame, Recovered};

use super::choice::Caller;
use super::merge::merge;
use super::next::{Next, gap};
use super::paths::Goal;
use crate::format::il::Binding;
use crate::model::{Body, Method, MethodDesc};
use crate::vm::{Callee, Vm};

/// The longest chain that is looked for.
const MAX_JUMPS: usize = 8;
/// A search gives up after looking at this many methods.
const MAX_VISITS: usize = 100;

/// The frames between a call to `called`, whose code today is `code`, and the next frame. `None` if
/// the call can't have led there, as when it goes through a variable that has changed since.
pub fn between(
    vm: Vm<'_>,
    called: &Method,
    code: Option<&Body>,
    next: &Next,
) -> Option<Vec<Frame>> {
    let goal = match next {
        Next::Managed(MethodDesc::Defined(goal)) if goal != called => Some(goal),
        Next::Managed(MethodDesc::Dynamic(_) | MethodDesc::Stub(_)) | Next::Native { .. } => None,
        _ => return Some(Vec::new()),
    };
    let mut search = Search { vm, next, path: Vec::new(), visits: 0 };
    let mut chains = code.map(|code| search.by_jumps(code)).unwrap_or_default();
    if chains.is_empty()
        && let Some(goal) = goal
    {
        // The code that was entered may have been replaced since.
        chains = search.by_il(called, goal);
    }
    let may_have_left =
        code.is_none_or(|code| code.listing(vm).transfers.iter().any(|exit| exit.is_jump));
    match (chains.is_empty(), next) {
        (false, _) => Some(merge(chains)),
        // The runtime runs in place of a method while it compiles it.
        (_, Next::Native { .. } | Next::Managed(MethodDesc::Stub(_))) => {
            (!called.is_extern()).then(Vec::new)
        }
        _ => may_have_left.then(|| {
            [
                left(vec![vm.frame(&MethodDesc::Defined(called.clone()), None)]),
                vec![gap(Recovered::TailCall)],
            ]
            .concat()
        }),
    }
}

/// Marks a method's own frame, which is the first, as one that is gone.
fn left(mut frames: Vec<Frame>) -> Vec<Frame> {
    frames[0].recovered = Some((Recovered::TailCall, Certainty::Inferred));
    frames
}

struct Search<'a> {
    vm: Vm<'a>,
    next: &'a Next,
    path: Vec<Method>,
    visits: usize,
}

impl Search<'_> {
    /// Runs `exits` with `method` on the path, unless that closes a cycle or the search is spent.
    fn through(
        &mut self,
        method: &Method,
        exits: impl FnOnce(&mut Self) -> Vec<Vec<Frame>>,
    ) -> Vec<Vec<Frame>> {
        self.visits += 1;
        if self.visits > MAX_VISITS || self.path.len() == MAX_JUMPS || self.path.contains(method) {
            return Vec::new();
        }
        self.path.push(method.clone());
        let chains = exits(self);
        self.path.pop();
        chains
    }

    fn by_jumps(&mut self, body: &Body) -> Vec<Vec<Frame>> {
        let Some(method) = body.desc.method() else { return Vec::new() };
        let exits =
            body.listing(self.vm).transfers.iter().enumerate().filter(|(_, exit)| exit.is_jump);
        self.through(method, |search| {
            exits.flat_map(|(index, _)| search.by_jump(body, index)).collect()
        })
    }

    fn by_jump(&mut self, body: &Body, index: usize) -> Vec<Vec<Frame>> {
        let (caller, jump) = (Caller::new(self.vm, body), body.listing(self.vm).transfers[index]);
        let as_recorded = || caller.at_instruction(jump.end - 1);
        let to = |method| caller.to_method(index, method, false).unwrap_or_else(as_recorded);
        let callee = self.vm.follow(jump.target);
        let last = match (&callee, self.next) {
            (Callee::Managed(desc, _), Next::Managed(goal)) if desc == goal => {
                Some(desc.method().map_or_else(as_recorded, to))
            }
            (Callee::Managed(MethodDesc::Defined(method), Some(code)), _) => {
                let rests = self.by_jumps(code);
                let own = if rests.is_empty() { Vec::new() } else { left(to(method)) };
                return rests.into_iter().map(|rest| [own.clone(), rest].concat()).collect();
            }
            (Callee::Outside(address), Next::Native { function, .. }) => {
                (*function == Some(*address)).then(as_recorded)
            }
            (Callee::Computed, Next::Managed(MethodDesc::Defined(method))) => {
                caller.to(index, Goal::Method { method, is_computed: true })
            }
            (Callee::Computed, Next::Managed(_)) => caller.to(index, Goal::Dispatch),
            _ => None,
        };
        last.map(left).into_iter().collect()
    }

    fn by_il(&mut self, method: &Method, goal: &Method) -> Vec<Vec<Frame>> {
        let (vm, desc) = (self.vm, MethodDesc::Defined(method.clone()));
        self.through(method, |search| {
            let mut chains = Vec::new();
            for call in vm.calls(method).iter().filter(|call| call.is_last) {
                let rests = match &call.method {
                    _ if call.names(goal) || call.may_dispatch_to(goal) => vec![Vec::new()],
                    Some(callee) if call.binding == Binding::Fixed => search.by_il(callee, goal),
                    _ => Vec::new(),
                };
                chains.extend(
                    rests
                        .into_iter()
                        .map(|rest| [left(vec![vm.frame(&desc, Some(call.at))]), rest].concat()),
                );
            }
            chains
        })
    }
}
