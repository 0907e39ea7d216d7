//! Putting back the methods that `tailcall_optimization` took off the stack.
//!
//! A call site names the method that it calls. If the next frame is another method's, the site's
//! inline cache says which one it reached, and that one's tail calls lead on.

use std::rc::Rc;

use stackbraid_profile::{Certainty, Frame, Recovered, Stack};
use stackbraid_snapshot::{Address, Fields, WORD};

use super::call_site::CallSite;
use super::{FrameKey, Iseq, Lookup, MethodEntry, Named};
use crate::layout::{call, cfp};
use crate::stack::control::{ControlFrame, FrameKind};

const MAX_CHAIN: usize = 8;
const MAX_VISITS: usize = 64;
const CALLS_SELF: u64 = 1 << 2;

/// A method that has left by a tail call.
#[derive(Clone)]
struct TailCaller {
    frame: Rc<Frame>,
    /// The class for which the cache holds it.
    class: Address,
    calls_self: bool,
}

impl Lookup<'_> {
    pub(super) fn add_tail_callers(&mut self, frames: &[ControlFrame], named: &mut [Named]) {
        for index in 1..frames.len() {
            if frames[index].kind == (FrameKind::Ruby { is_entry: false })
                && let [
                    Named::Ruby { iseq: caller, .. },
                    Named::Ruby { called_as: Some(goal), tail_callers, .. },
                ] = &mut named[index - 1..=index]
            {
                *tail_callers = self
                    .between(caller, frames[index - 1].pc, *goal, &frames[index])
                    .unwrap_or_default();
            }
        }
    }

    fn between(
        &mut self,
        caller: &Iseq,
        pc: Address,
        goal: u64,
        callee: &ControlFrame,
    ) -> Option<Stack> {
        let objects = self.heap.objects;
        if !caller.identity.code.contains(&pc) {
            return None;
        }
        let known = *caller
            .call_sites
            .borrow_mut()
            .entry(pc)
            .or_insert_with(|| CallSite::before(objects, caller.bytecode, pc));
        let site = known.filter(|site| site.name != goal)?;
        let (mut chains, mut visits) = (Vec::new(), 0);
        self.search(site, goal, &mut Vec::new(), &mut chains, &mut visits);
        if visits == 0 {
            // The names differ for another reason, such as `send`, an alias or `super`.
            caller.call_sites.borrow_mut().insert(pc, None);
        }
        let (first, others) = chains.split_first()?;
        let is_shared = |&(depth, lost): &(usize, &TailCaller)| {
            others.iter().all(|chain| {
                chain.get(depth).is_some_and(|other| other.frame.name == lost.frame.name)
            })
        };
        // A cache holds the last receiver's method. Calls on `self` hand the true receiver on.
        let receiver =
            self.frozen.pointer(callee.address + cfp::SELF).and_then(|object| objects.slot(object));
        let class = receiver.and_then(|object| object.pointer_at(WORD));
        let mark = |(depth, lost): (usize, &TailCaller)| {
            let is_sure =
                class == Some(lost.class) && first[depth..].iter().all(|lost| lost.calls_self);
            let certainty = if is_sure { Certainty::Inferred } else { Certainty::Ambiguous };
            Rc::new(Frame {
                recovered: Some((Recovered::TailCall, certainty)),
                ..(*lost.frame).clone()
            })
        };
        Some(first.iter().enumerate().take_while(is_shared).map(mark).collect())
    }

    /// Adds each chain of tail calls that leads from the method in this site's cache to `goal`.
    fn search(
        &mut self,
        site: CallSite,
        goal: u64,
        chain: &mut Vec<TailCaller>,
        chains: &mut Vec<Vec<TailCaller>>,
        visits: &mut usize,
    ) -> Option<()> {
        let objects = self.heap.objects;
        let cache = objects.slot(objects.memory.pointer(site.data + call::DATA_CACHE)?)?;
        let entry = self.method_entry(cache.pointer_at(call::CACHE_METHOD)?)?;
        let MethodEntry::Iseq { prefix, iseq, called_as, .. } = &*entry else { return None };
        let iseq = self.current_iseq(*iseq, 0).ok()?;
        if *called_as != site.name {
            return None;
        }
        for &exit in iseq.tail_calls.get_or_init(|| CallSite::tail_calls(objects, iseq.bytecode)) {
            *visits += 1;
            let frame = iseq.frame(
                Some(prefix),
                FrameKey { pc: exit.pc, compiled: false, line_approximate: false },
            );
            let is_new = chain.iter().all(|lost| lost.frame.name != frame.name);
            chain.push(TailCaller {
                frame,
                class: cache.pointer_at(WORD)?,
                calls_self: exit.flags & CALLS_SELF != 0,
            });
            if is_new && exit.name == goal {
                chains.push(chain.clone());
            } else if is_new && chain.len() < MAX_CHAIN && *visits < MAX_VISITS {
                self.search(exit, goal, chain, chains, visits);
            }
            chain.pop();
        }
        Some(())
    }
}
