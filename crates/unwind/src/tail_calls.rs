//! Putting back the functions that left the stack by a jump.
//!
//! If a call led to one function and the next frame belongs to another, the first has jumped away.
//! The jumps that lead from one to the other are in the machine code, so no debug information is
//! needed.

use std::rc::Rc;

use stackbraid_profile::{Certainty, Frame, Kind, Recovered, Spot};
use stackbraid_snapshot::Address;

use crate::frames::{EitherRole, TailCalls};
use crate::{Callee, Code, Location, Object};

/// The longest chain that is looked for.
const MAX_JUMPS: usize = 8;
/// A search gives up after looking at this many functions.
const MAX_VISITS: usize = 400;
/// An ambiguous frame names at most this many candidates.
const MAX_CANDIDATES: usize = 3;

impl Code {
    /// What lies between a call to `called` and the location that this call has got to.
    pub fn tail_calls(&self, called: Address, reached: &Location) -> Option<Rc<TailCalls>> {
        if reached.function? == called {
            return None;
        }
        let search = || Rc::new(between(self, called, reached));
        Some(self.tail_calls.get_or_insert_with((called, reached.address), search))
    }
}

/// A function on a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Step {
    function: Address,
    /// The last byte of the jump by which it left; `None` if that is one of several.
    jump: Option<Address>,
    /// It could also have left through a pointer.
    has_indirect_jump: bool,
}

struct Search<'a> {
    code: &'a Code,
    goal: Address,
    path: Vec<Step>,
    paths: Vec<Vec<Step>>,
    visits: usize,
    met_indirect_jump: bool,
}

impl Search<'_> {
    /// The functions that this one jumps to, and whether it may jump to others.
    fn exits(&self, function: Address) -> (Vec<(Address, Option<Address>)>, bool) {
        let (mut exits, mut indirect) = (Vec::<(Address, Option<Address>)>::new(), false);
        let Some(object) = self.code.object_at(function) else { return (exits, true) };
        for outline in object.binary.outlines_of(function.above(object.base)) {
            for jump in &outline.jumps {
                let to = match self.code.resolve(object.base, jump.target) {
                    Callee::Known(to) => self.code.function_at(to),
                    Callee::Indirect => None,
                };
                match (to, exits.iter_mut().find(|(known, _)| Some(*known) == to)) {
                    // A function that still has its frame is jumping within itself, as a `switch` does.
                    (None, _) => {
                        indirect |=
                            object.binary.rule_at(jump.at).is_none_or(|rule| rule.has_no_frame())
                    }
                    (Some(to), _) if to == function => {}
                    (Some(_), Some((_, at))) => *at = None,
                    (Some(to), None) => exits.push((to, Some(object.base + jump.end - 1))),
                }
            }
        }
        (exits, indirect)
    }

    fn visit(&mut self, function: Address) {
        self.visits += 1;
        if function == self.goal {
            self.paths.push(self.path.clone());
        } else if self.visits > MAX_VISITS || self.path.len() == MAX_JUMPS {
            self.met_indirect_jump = true;
        } else if self.path.iter().all(|step| step.function != function) {
            let (exits, has_indirect_jump) = self.exits(function);
            self.met_indirect_jump |= has_indirect_jump;
            for (to, jump) in exits {
                self.path.push(Step { function, jump, has_indirect_jump });
                self.visit(to);
                self.path.pop();
            }
        }
    }
}

fn between(code: &Code, called: Address, reached: &Location) -> TailCalls {
    let (Some(first), Some(goal)) = (code.function_at(called), reached.function) else {
        return TailCalls::default();
    };
    // The loader runs in place of a function while it binds it, before that function is entered.
    let is_binding = reached.is_in_loader()
        && !code.object_at(first).is_some_and(|object| reached.is_in(object));
    if first == goal || is_binding {
        return TailCalls { has_path: true, ..TailCalls::default() };
    }
    let mut search = Search {
        code,
        goal,
        path: Vec::new(),
        paths: Vec::new(),
        visits: 0,
        met_indirect_jump: false,
    };
    search.visit(first);
    let has_path = !search.paths.is_empty();
    if !has_path {
        search.paths.push(vec![Step { function: first, jump: None, has_indirect_jump: true }]);
    }
    let mut frames = merge(code, &search.paths, search.visits > MAX_VISITS);
    // `foo` and `foo.part.0` are one function in the source.
    frames.push((*reached.frame(false)).clone());
    frames.reverse();
    frames.dedup_by(|caller, callee| caller.name == callee.name);
    let frames: Vec<Frame> = frames.into_iter().skip(1).rev().collect();
    let recorded = |frame: &Frame| Frame {
        recovered: Some((Recovered::TailCall, Certainty::Recorded)),
        ..frame.clone()
    };
    TailCalls {
        recorded_first: frames.first().map(recorded).map(EitherRole::new),
        frames: frames.into_iter().map(EitherRole::new).collect(),
        has_path,
        has_indirect_jump: search.met_indirect_jump,
    }
}

/// The frames that all the paths share, with one ambiguous frame wherever they differ.
fn merge(code: &Code, paths: &[Vec<Step>], search_was_cut: bool) -> Vec<Frame> {
    let frame_at = |address: Address, spot| {
        let Object { binary, base } = code.object_at(address)?;
        Some(Rc::unwrap_or_clone(binary.frame(address.above(*base), spot).get(false)))
    };
    let mark =
        |frame, certainty| Frame { recovered: Some((Recovered::TailCall, certainty)), ..frame };
    let mut rests: Vec<&[Step]> = paths.iter().map(Vec::as_slice).collect();
    let (mut frames, mut certainty) = (Vec::new(), Certainty::Inferred);
    loop {
        let position =
            |rest: &[Step], function| rest.iter().position(|step| step.function == function);
        let shared = rests[0]
            .iter()
            .map(|step| step.function)
            .find(|&f| rests.iter().all(|rest| position(rest, f).is_some()));
        let mut candidates: Vec<Rc<str>> = Vec::new();
        for rest in &mut rests {
            let detour;
            (detour, *rest) =
                rest.split_at(shared.and_then(|f| position(rest, f)).unwrap_or(rest.len()));
            candidates.extend(
                detour
                    .iter()
                    .filter_map(|step| Some(frame_at(step.function, Spot::Function)?.name)),
            );
        }
        candidates.sort();
        candidates.dedup();
        if candidates.len() > MAX_CANDIDATES {
            candidates.splice(MAX_CANDIDATES.., ["another".into()]);
        }
        if !candidates.is_empty() {
            frames.push(mark(
                Frame::new(Kind::Native, candidates.join(" or ")),
                Certainty::Ambiguous,
            ));
        }
        let Some(function) = shared else { return frames };
        let step = rests[0][0];
        let jump = if rests.iter().all(|rest| rest[0] == step) { step.jump } else { None };
        let (address, spot) = jump.map_or((function, Spot::Function), |jump| (jump, Spot::Jump));
        frames.extend(frame_at(address, spot).map(|frame| mark(frame, certainty)));
        if step.has_indirect_jump || search_was_cut {
            certainty = Certainty::Ambiguous;
        }
        rests.iter_mut().for_each(|rest| *rest = &rest[1..]);
    }
}
