//! The ways in which a method's IL can get to a callee through methods that were inlined.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::format::il::{Binding, Region};
use crate::model::{Body, IlCall, Method, MethodDesc, SourceMap};
use crate::vm::Vm;

/// The JIT inlines no deeper.
const MAX_DEPTH: usize = 20;
const MAX_VISITS: usize = 2000;
const MAX_PATHS: usize = 64;

/// The kind of call that a path ends in.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// One that may run this method. `is_computed` says that the machine's call has no fixed target.
    Method { method: &'a Method, is_computed: bool },
    /// A P/Invoke.
    Extern,
    /// Any that is virtual, or goes through a delegate.
    Dispatch,
}

/// A method on a path, and its call of the next.
#[derive(Clone, PartialEq, Eq)]
pub struct Step {
    pub desc: MethodDesc,
    /// Its place in the JIT's inline tree, if there is one.
    pub node: Option<usize>,
    pub at: Option<u32>,
}

pub type Path = Vec<Step>;

/// Finds paths, in the order in which their calls run.
pub struct Search<'a> {
    vm: Vm<'a>,
    body: &'a Body,
    map: &'a SourceMap,
    goal: Goal<'a>,
    is_pointed_to: OnceCell<bool>,
    path: Path,
    found: Vec<Path>,
    visits: usize,
    /// Whether a call on `path` lies in a handler.
    is_in_handler: bool,
    /// There may be more paths than were found.
    pub is_cut: bool,
}

impl<'a> Search<'a> {
    pub fn new(vm: Vm<'a>, body: &'a Body, goal: Goal<'a>) -> Self {
        let (is_pointed_to, path, found) = Default::default();
        Self {
            vm,
            body,
            map: body.map(vm),
            goal,
            is_pointed_to,
            path,
            found,
            visits: 0,
            is_in_handler: false,
            is_cut: false,
        }
    }

    /// The paths that begin in this stretch of the method's IL. `called_from` gives the methods that
    /// have machine calls around an IL offset, and so were not inlined there.
    pub fn from(
        &mut self,
        stretch: &Range<u32>,
        called_from: &dyn Fn(u32) -> FxHashSet<Method>,
    ) -> Vec<Path> {
        (self.visits, self.is_cut) = (0, false);
        match self.body.desc.method() {
            Some(root) if self.map.inlined.is_empty() => {
                let (mut statement, mut skipped) = (0..0, FxHashSet::default());
                for call in self.vm.calls(root).iter().filter(|call| stretch.contains(&call.at)) {
                    if !statement.contains(&call.at) {
                        (statement, skipped) =
                            (self.map.statement_at(0, call.at), called_from(call.at));
                    }
                    self.guess(root, call, &mut skipped);
                }
            }
            _ if self.map.inlined.is_empty() => {}
            _ => self.follow_tree(0, stretch),
        }
        std::mem::take(&mut self.found)
    }

    /// Only a funclet has the code that runs once something is thrown.
    fn may_run(&self, call: &IlCall) -> bool {
        call.region != Region::Exceptional || self.body.is_funclet()
    }

    /// And it has no code but a handler's.
    fn may_end_here(&self) -> bool {
        self.is_in_handler || !self.body.is_funclet()
    }

    fn is_goal(&self, call: &IlCall) -> bool {
        if !self.may_end_here() {
            return false;
        }
        match self.goal {
            Goal::Method { method, .. } if call.binding == Binding::Pointer => {
                call.may_invoke(method)
                    && *self.is_pointed_to.get_or_init(|| self.vm.is_pointed_to(method))
            }
            Goal::Method { method, is_computed } => {
                call.may_dispatch_to(method)
                    || call.names(method)
                        && (!is_computed || call.is_generic || method.is_virtual())
            }
            Goal::Extern => call.method.as_ref().is_some_and(Method::is_extern),
            Goal::Dispatch => call.binding != Binding::Fixed,
        }
    }

    fn arrive(&mut self, call: &IlCall) {
        let mut path = self.path.clone();
        if let (Goal::Extern, Some(method)) = (self.goal, &call.method) {
            path.push(Step { desc: MethodDesc::Defined(method.clone()), node: None, at: None });
        }
        self.found.push(path);
    }

    fn may_go_on(&mut self) -> bool {
        self.visits += 1;
        self.is_cut |= self.visits > MAX_VISITS || self.found.len() >= MAX_PATHS;
        !self.is_cut && self.path.len() <= MAX_DEPTH
    }

    /// With no record, any method may have been inlined that the JIT would inline. Those in
    /// `skipped` were not, or lead nowhere.
    fn guess(&mut self, caller: &Method, call: &IlCall, skipped: &mut FxHashSet<Method>) {
        if !self.may_run(call) {
            return;
        }
        let was_in_handler = self.is_in_handler;
        self.is_in_handler |= call.region != Region::Main;
        let node = self.path.is_empty().then_some(0);
        self.path.push(Step { desc: MethodDesc::Defined(caller.clone()), node, at: Some(call.at) });
        if self.is_goal(call) {
            self.arrive(call);
        } else if call.binding == Binding::Fixed
            && let Some(callee) = &call.method
            && !skipped.contains(callee)
            && self.vm.may_inline(callee)
            && self.may_go_on()
        {
            let before = self.found.len();
            skipped.insert(callee.clone());
            self.vm.calls(callee).iter().for_each(|call| self.guess(callee, call, skipped));
            if self.found.len() > before || !self.may_end_here() {
                skipped.remove(callee);
            }
        }
        self.path.pop();
        self.is_in_handler = was_in_handler;
    }

    fn follow_tree(&mut self, node: usize, stretch: &Range<u32>) {
        let desc = &self.map.inlined[node].0;
        let calls = desc.method().map(|method| self.vm.calls(method)).unwrap_or_default();
        let children = inlined_calls(self.map, node, &calls);
        let placed = calls.iter().filter(|call| stretch.contains(&call.at)).map(Some);
        let was_in_handler = self.is_in_handler;
        for call in placed.chain([None]) {
            if call.is_some_and(|call| !self.may_run(call)) {
                continue;
            }
            self.is_in_handler =
                was_in_handler || call.is_none_or(|call| call.region != Region::Main);
            let at = call.map(|call| call.at);
            self.path.push(Step { desc: desc.clone(), node: Some(node), at });
            let mut is_replaced = false;
            for (child, places) in &children {
                if at.map_or(places.is_empty(), |at| places.contains(&at)) && self.may_go_on() {
                    self.follow_tree(*child, &(0..u32::MAX));
                    is_replaced |= places.len() == 1;
                }
            }
            // A virtual call is inlined behind a test of the receiver, and stays for the others.
            let remains = |call: &&IlCall| !is_replaced || call.binding != Binding::Fixed;
            if let Some(call) = call.filter(remains).filter(|call| self.is_goal(call)) {
                self.arrive(call);
            }
            self.path.pop();
        }
        self.is_in_handler = was_in_handler;
    }
}

/// Each method that was inlined into a node, with the offsets of the calls that it may stand for.
pub fn inlined_calls(map: &SourceMap, node: usize, calls: &[IlCall]) -> Vec<(usize, Vec<u32>)> {
    let children: Vec<usize> =
        (node..map.inlined.len()).filter(|&child| map.inlined[child].1 == Some(node)).collect();
    let places = |&child: &usize| {
        let desc = &map.inlined[child].0;
        let offsets = |fits: &dyn Fn(&IlCall) -> bool| {
            calls.iter().filter(|call| fits(call)).map(|call| call.at).collect::<Vec<_>>()
        };
        let mut places = offsets(&|call| {
            desc.method().is_some_and(|method| call.names(method) || call.may_dispatch_to(method))
        });
        if places.is_empty() {
            places = offsets(&|call| call.binding == Binding::Pointer);
        }
        // Calls are inlined in order, so if all were, each copy has its own.
        let copies = children.iter().filter(|&&other| map.inlined[other].0 == *desc);
        if copies.clone().count() == places.len() {
            places = vec![places[copies.filter(|&&other| other < child).count()]];
        }
        (child, places)
    };
    children.iter().map(places).collect()
}
