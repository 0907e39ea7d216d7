//! The stacks of both profiles, in one tree of functions.

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::Row;
use stackbraid_profile::{Frame, Kind};

use super::input::Input;
use super::names::{self, Tier};

pub struct Function {
    pub name: String,
    pub kind: Kind,
    pub tier: Tier,
    /// The first frame that it was met in.
    pub frame: Frame,
    /// How far from the root it is first met, at the least.
    pub depth: u32,
}

/// A stack. It comes after its parent, and the first is the empty stack.
#[derive(Default)]
pub struct Node {
    pub parent: usize,
    pub function: usize,
    /// Its function is not among its callers, so that recursion counts once.
    pub is_outermost: bool,
}

#[derive(Default)]
pub struct Tree {
    pub functions: Vec<Function>,
    pub nodes: Vec<Node>,
    /// For each side, the node of each row.
    pub leaves: [Vec<usize>; 2],
}

impl Tree {
    pub fn new(inputs: [Input<'_>; 2]) -> Self {
        let mut tree = Self { nodes: vec![Node::default()], ..Self::default() };
        let has_files =
            |input: &Input<'_>| input.profile.frames.iter().any(|frame| frame.file.is_some());
        let uses_files = inputs.iter().all(has_files);
        let (mut function_ids, mut node_ids) = (FxHashMap::default(), FxHashMap::default());
        let collecting = Frame::new(Kind::Native, names::COLLECTOR);
        let knows_collector = inputs.iter().all(|input| input.profile.is_timed());
        for (side, input) in inputs.into_iter().enumerate() {
            let mut function_id = |frame: &Frame| {
                let name =
                    if uses_files { names::stable_name(frame) } else { names::stable(&frame.name) };
                *function_ids.entry(name).or_insert_with_key(|name| {
                    let (name, kind, tier) = (name.clone(), frame.kind, names::tier(frame));
                    let frame = frame.clone();
                    tree.functions.push(Function { name, kind, tier, frame, depth: u32::MAX });
                    tree.functions.len() - 1
                })
            };
            let collector = function_id(&collecting);
            let function_of: Vec<usize> = input.profile.frames.iter().map(function_id).collect();
            let mut node_id = |parent, function| {
                *node_ids.entry((parent, function)).or_insert_with(|| {
                    tree.nodes.push(Node { parent, function, ..Node::default() });
                    tree.nodes.len() - 1
                })
            };
            let mut node_of = vec![0];
            for &(parent, frame) in &input.profile.nodes[1..] {
                node_of.push(node_id(node_of[parent as usize], function_of[frame as usize]));
            }
            // The collector gets a leaf of its own, since most views have no frame of it.
            let leaf = |row: &Row| match node_of[row.stack as usize] {
                node if knows_collector && row.activity.gc.is_some() => node_id(node, collector),
                node => node,
            };
            tree.leaves[side] = input.profile.rows.iter().map(leaf).collect();
        }
        tree.mark_outermost();
        tree
    }

    /// Walks the tree depth first, counting how often each function is on the way.
    fn mark_outermost(&mut self) {
        let (mut first_child, mut sibling) = (vec![0; self.nodes.len()], vec![0; self.nodes.len()]);
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            sibling[id] = std::mem::replace(&mut first_child[node.parent], id);
        }
        let (mut open, mut depth, mut id) = (vec![0u32; self.functions.len()], 0, first_child[0]);
        while id != 0 {
            let function = self.nodes[id].function;
            self.nodes[id].is_outermost = open[function] == 0;
            self.functions[function].depth = self.functions[function].depth.min(depth);
            (open[function], depth) = (open[function] + 1, depth + 1);
            let mut next = first_child[id];
            while next == 0 && id != 0 {
                open[self.nodes[id].function] -= 1;
                (next, id, depth) = (sibling[id], self.nodes[id].parent, depth - 1);
            }
            id = next;
        }
    }

    /// For each stack, whether it or a caller of it is of such a function.
    pub fn under(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut under = vec![false];
        for node in &self.nodes[1..] {
            under.push(under[node.parent] || is_chosen(node.function));
        }
        under
    }
}
