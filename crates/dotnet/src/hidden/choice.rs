//! Choosing, among the paths that IL allows, those that one machine call can have come from.

use std::ops::Range;

use rustc_hash::FxHashSet;
use stackbraid_profile::{Certainty, Frame, Recovered};
use stackbraid_snapshot::Address;

use super::merge::merge;
use super::next::gap;
use super::paths::{Goal, Path, Search, Step, inlined_calls};
use super::position::Position;
use crate::arch::{MAX_FOLLOWED, Transfer};
use crate::format::native_map::Origin;
use crate::model::{Body, Method, SourceMap};
use crate::vm::Vm;

const WHOLE_METHOD: Range<u32> = 0..u32::MAX;

/// Machine calls of one method from one statement, each of which comes after the one before.
struct Run {
    origin: Option<Origin>,
    calls: Vec<usize>,
}

/// A body whose calls are explained. A call is an index in its listing.
pub struct Caller<'a> {
    vm: Vm<'a>,
    pub body: &'a Body,
    map: &'a SourceMap,
}

impl<'a> Caller<'a> {
    pub fn new(vm: Vm<'a>, body: &'a Body) -> Self {
        Self { vm, body, map: body.map(vm) }
    }

    /// What the JIT recorded, for an instruction that has no callee to check that against.
    pub fn at_instruction(&self, address: Address) -> Vec<Frame> {
        let position = self.map.position(self.body.offset(address));
        let origin = position.origin.filter(|origin| origin.node != 0 && !position.is_in_epilogue);
        let Some(origin) = origin else {
            return vec![self.vm.frame(&self.body.desc, position.statement)];
        };
        let (mut path, mut at) = (Path::new(), Some(origin.statement));
        for node in self.map.ancestry(origin.node) {
            let desc = self.map.inlined[node].0.clone();
            if let Some(inner) = path.last().and_then(|step| step.node) {
                let calls = desc.method().map(|method| self.vm.calls(method)).unwrap_or_default();
                let places = inlined_calls(self.map, node, &calls)
                    .into_iter()
                    .find(|(child, _)| *child == inner);
                at = match places {
                    Some((_, places)) if places.len() == 1 => Some(places[0]),
                    _ => None,
                };
            }
            path.push(Step { desc, node: Some(node), at });
        }
        path.reverse();
        self.frames(&path, position, Certainty::Recorded)
    }

    /// The frames down to a call of `method`, ending in a gap if IL has no such call. `None` if the
    /// call needs none there.
    pub fn to_method(&self, call: usize, method: &Method, is_computed: bool) -> Option<Vec<Frame>> {
        let goal = Goal::Method { method, is_computed };
        let near = self.to(call, goal);
        if near.is_some()
            || !self.body.desc.method().is_some_and(Method::has_il)
            || !is_computed && method.may_be_helper()
        {
            return near;
        }
        // A virtual call here is a likelier way there than a statement elsewhere.
        let dispatch = self.to(call, Goal::Dispatch);
        if (dispatch.is_none() || !self.map.inlined.is_empty() && !is_computed)
            && let Some(frames) = self.within(call, goal, &[WHOLE_METHOD])
        {
            return Some(frames);
        }
        let mut frames = match dispatch {
            Some(frames) if is_computed => frames,
            _ => vec![self.vm.frame(&self.body.desc, self.position(call).statement)],
        };
        frames.push(gap(if is_computed { Recovered::TailCall } else { Recovered::Inlined }));
        Some(frames)
    }

    /// The frames down to a call that the machine call's own statement makes, or the one before:
    /// the JIT moves an expression to the statement that uses its value.
    pub fn to(&self, call: usize, goal: Goal<'_>) -> Option<Vec<Frame>> {
        let Some(statement) = self.position(call).statement else {
            return self.within(call, goal, &[WHOLE_METHOD]);
        };
        let own = self.map.statement_at(0, statement);
        let wider = self.map.statement_at(0, statement.saturating_sub(1)).start..own.end;
        self.within(call, goal, &[own, wider])
    }

    fn within(&self, call: usize, goal: Goal<'_>, stretches: &[Range<u32>]) -> Option<Vec<Frame>> {
        let (mut search, mut too_few) = (Search::new(self.vm, self.body, goal), None);
        for stretch in stretches {
            let paths = search.from(stretch, &|at| self.called_from(at));
            let certainty = if search.is_cut { Certainty::Ambiguous } else { Certainty::Inferred };
            let frames = |paths: &[&Path]| {
                merge(
                    paths
                        .iter()
                        .map(|path| self.frames(path, self.position(call), certainty))
                        .collect(),
                )
            };
            let choices = self.choices(call, goal, stretch, &paths);
            match choices.iter().find_map(|(choice, place)| choice.get(place.clone()?)) {
                Some(chosen) => return Some(frames(chosen)),
                // An unrolled loop has more machine calls than its IL has.
                None => {
                    too_few = too_few.or_else(|| {
                        choices
                            .iter()
                            .find(|(choice, _)| !choice.is_empty())
                            .map(|(choice, _)| frames(choice))
                    })
                }
            }
        }
        too_few
    }

    /// Ever wider selections of paths. Each comes with the part of it that leaves room for the calls
    /// that run before and after this one, if there is enough.
    fn choices<'p>(
        &self,
        call: usize,
        goal: Goal<'_>,
        stretch: &Range<u32>,
        paths: &'p [Path],
    ) -> Vec<(Vec<&'p Path>, Option<Range<usize>>)> {
        let origin = self.position(call).origin;
        let runs = match goal {
            Goal::Method { method, is_computed: false } if !paths.is_empty() => {
                self.runs(method, stretch)
            }
            _ => Vec::new(),
        };
        let place = runs.iter().find_map(|run| {
            Some((run.calls.iter().position(|&own| own == call)?, run.calls.len()))
        });
        let (before, length) = place.unwrap_or((0, 1));
        let in_statement = |origin: Option<Origin>| -> Vec<&'p Path> {
            let Some(Origin { node, statement }) = origin else { return Vec::new() };
            let range = self.map.statement_at(node, statement);
            let passes = |step: &Step| {
                step.node == Some(node) && step.at.is_none_or(|at| range.contains(&at))
            };
            paths.iter().filter(|path| path.iter().any(passes)).collect()
        };
        // Another statement's machine calls may need all the paths through that statement.
        let others = runs.iter().filter(|run| run.origin != origin);
        let taken: Vec<&Path> = others
            .flat_map(|run| {
                Some(in_statement(run.origin)).filter(|paths| paths.len() <= run.calls.len())
            })
            .flatten()
            .collect();
        let free =
            |paths: Vec<&'p Path>| paths.into_iter().filter(|path| !taken.contains(path)).collect();
        let with_place = |choice: Vec<&'p Path>| {
            let spare = choice.len().checked_sub(length);
            (choice, spare.map(|spare| before..before + spare + 1))
        };
        let mut choices: Vec<_> =
            [free(in_statement(origin)), in_statement(origin), free(paths.iter().collect())]
                .map(with_place)
                .into();
        choices.push((paths.iter().collect(), None));
        choices
    }

    fn transfers(&self) -> &'a [Transfer] {
        &self.body.listing(self.vm).transfers
    }

    fn position(&self, call: usize) -> Position {
        self.map.position(self.body.offset(self.transfers()[call].end - 1))
    }

    /// The machine calls from these statements, or from no known one, with their callees.
    fn callees(&self, stretch: Range<u32>) -> impl Iterator<Item = (usize, &'a Method)> {
        (0..self.transfers().len().min(MAX_FOLLOWED))
            .filter(move |&call| {
                self.position(call).statement.is_none_or(|statement| stretch.contains(&statement))
            })
            .filter_map(|call| Some((call, self.vm.callee(self.body, call)?)))
    }

    fn called_from(&self, at: u32) -> FxHashSet<Method> {
        let own = self.map.statement_at(0, at);
        self.callees(own.start..own.end.saturating_add(1))
            .map(|(_, method)| method.clone())
            .collect()
    }

    fn runs(&self, method: &Method, stretch: &Range<u32>) -> Vec<Run> {
        let (listing, mut runs) = (self.body.listing(self.vm), Vec::<Run>::new());
        for (call, _) in self.callees(stretch.clone()).filter(|(_, callee)| *callee == method) {
            let origin = self.position(call).origin;
            let follows = |&last: &usize| {
                listing.always_precedes(&listing.transfers[last], &listing.transfers[call])
            };
            match runs
                .last_mut()
                .filter(|run| run.origin == origin && run.calls.last().is_some_and(follows))
            {
                Some(run) => run.calls.push(call),
                None => runs.push(Run { origin, calls: vec![call] }),
            }
        }
        runs
    }

    /// `certainty` is that of the frames that the JIT's record does not have here.
    fn frames(&self, path: &Path, position: Position, certainty: Certainty) -> Vec<Frame> {
        let is_recorded = |node| {
            position
                .origin
                .is_some_and(|origin| self.map.ancestry(origin.node).any(|outer| outer == node))
        };
        let root = self.vm.frame(&self.body.desc, path[0].at.or(position.statement));
        let inlined = path[1..].iter().map(|step| {
            let certainty =
                if step.node.is_some_and(is_recorded) { Certainty::Recorded } else { certainty };
            Frame {
                recovered: Some((Recovered::Inlined, certainty)),
                ..self.vm.frame(&step.desc, step.at)
            }
        });
        [root].into_iter().chain(inlined).collect()
    }
}
