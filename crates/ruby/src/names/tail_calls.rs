//! Putting back the methods that `tailcall_optimization` took off the stack.
//!
//! A call site names the method that it calls. If the next frame is another method's, the site's
//! inline cache says which one it reached, and that one's tail calls lead on.

use std::rc::Rc;

use stackbraid_profile::{Certainty, Frame, Recovered, Stack};
use stackbraid_snapshot::{Address, Fields, Frozen, WORD};

use super::call_site::CallSite;
use super::iseq::{FrameKey, Iseq};
use super::known::Known;
use super::lookup::Lookup;
use super::method_entry::Definition;
use super::named::Named;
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

/// Gives each method among `named` the methods that have left the stack on the way to it.
pub(super) fn add(
    sample: &Lookup<'_>,
    called: &Known,
    frames: &[ControlFrame],
    named: &mut [Named],
) {
    for index in 1..frames.len() {
        if frames[index].kind == (FrameKind::Ruby { is_entry: false })
            && let [
                Named::Ruby { iseq: caller, .. },
                Named::Ruby { called_as: Some(goal), tail_callers, .. },
            ] = &mut named[index - 1..=index]
        {
            let pair = (&frames[index - 1], &frames[index]);
            *tail_callers = between(sample, called, caller, pair, *goal).unwrap_or_default();
        }
    }
}

fn between(
    sample: &Lookup<'_>,
    called: &Known,
    caller: &Iseq,
    (calling, callee): (&ControlFrame, &ControlFrame),
    goal: u64,
) -> Option<Stack> {
    let (objects, pc) = (sample.heap.objects, calling.pc);
    if !caller.identity.code.contains(&pc) {
        return None;
    }
    let known = *caller
        .call_sites
        .borrow_mut()
        .entry(pc)
        .or_insert_with(|| CallSite::before(objects, caller.bytecode, pc));
    let site = known.filter(|site| site.name != goal)?;
    // Inline caches are read now, so the bytecode must still be the caller's.
    let now = sample.now().filter(|&now| sample.is_iseq_there(calling.iseq, now))?;
    let nothing_copied = Frozen::default();
    let mut lookup = Lookup::new(called, sample.heap, &nothing_copied, now);
    let (mut chains, mut visits) = (Vec::new(), 0);
    search(&mut lookup, site, goal, &mut Vec::new(), &mut chains, &mut visits);
    if visits == 0 && !lookup.has_missed {
        // The names differ for another reason, such as `send`, an alias or `super`.
        caller.call_sites.borrow_mut().insert(pc, None);
    }
    let (first, others) = chains.split_first()?;
    let is_shared = |&(depth, lost): &(usize, &TailCaller)| {
        others
            .iter()
            .all(|chain| chain.get(depth).is_some_and(|other| other.frame.name == lost.frame.name))
    };
    // A cache holds the last receiver's method. Calls on `self` hand the true receiver on.
    let receiver =
        sample.frozen.pointer(callee.address + cfp::SELF).and_then(|object| objects.slot(object));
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
    lookup: &mut Lookup<'_>,
    site: CallSite,
    goal: u64,
    chain: &mut Vec<TailCaller>,
    chains: &mut Vec<Vec<TailCaller>>,
    visits: &mut usize,
) -> Option<()> {
    let objects = lookup.heap.objects;
    let cache = objects.slot(objects.memory.pointer(site.data + call::DATA_CACHE)?)?;
    let entry = lookup.method_entry(cache.pointer_at(call::CACHE_METHOD)?).ok()?;
    let (owner, Definition::Iseq { iseq, called_as }) = entry.method()? else { return None };
    let (iseq, prefix) = (lookup.iseq(*iseq).ok()?, lookup.prefix(owner));
    if *called_as != site.name {
        return None;
    }
    for &exit in iseq.tail_calls.get_or_init(|| CallSite::tail_calls(objects, iseq.bytecode)) {
        *visits += 1;
        let frame = iseq.frame(
            Some(&prefix),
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
            search(lookup, exit, goal, chain, chains, visits);
        }
        chain.pop();
    }
    Some(())
}
