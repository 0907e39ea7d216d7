//! The stacks of both profiles, in one tree of functions.

use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::Weight;
use stackbraid_profile::{Frame, Kind, Weights};

use super::idle::Idle;
use super::input::Input;
use super::names::{self, Tier};
use super::significance::{Amount, SLICES};

/// The threads that are not running are polled about this often.
const POLL_NS: f64 = 10e6;
/// One wait is one observation, however often it was polled, unless it is longer than this.
const LONG_WAIT_NS: f64 = 100e6;

pub struct Function {
    pub name: String,
    pub kind: Kind,
    pub tier: Tier,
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
    /// Of the samples that end here, before and after.
    pub own: [Amount; 2],
}

#[derive(Default)]
pub struct Stacks {
    pub functions: Vec<Function>,
    pub nodes: Vec<Node>,
    /// The weight of each node in each slice of time. Collapsed stacks have none.
    pub sliced: [FxHashMap<(usize, usize), f64>; 2],
}

/// What one observation of a row stands for.
fn unit_of(Input { profile, weight, .. }: Input<'_>) -> impl Fn(usize, &Weights) -> f64 {
    let mut samples = vec![0.0; profile.rows.len()];
    profile.timeline.samples.iter().for_each(|sample| samples[sample.row as usize] += 1.0);
    let allocation_samples =
        profile.timeline.samples.iter().filter(|sample| sample.weights.allocations > 0).count();
    let objects_per_sample =
        profile.total(Weight::Allocations) as f64 / allocation_samples.max(1) as f64;
    let period_ns = 1e9 / f64::from(profile.start.rate_hz.max(1));
    move |row, weights| match weight {
        Weight::Samples => 1.0,
        Weight::Allocations => objects_per_sample,
        _ if weights.samples > 0 => weight.of(weights) as f64 / weights.samples as f64,
        _ => (weights.wall_ns as f64 / samples[row]).min(LONG_WAIT_NS).max(period_ns.max(POLL_NS)),
    }
}

impl Stacks {
    pub fn new(inputs: [Input<'_>; 2], idle: &Idle) -> Self {
        let mut stacks = Self { nodes: vec![Node::default()], ..Self::default() };
        let has_files =
            |input: &Input<'_>| input.profile.frames.iter().any(|frame| frame.file.is_some());
        let uses_files = inputs.iter().all(has_files);
        let (mut function_ids, mut node_ids) = (FxHashMap::default(), FxHashMap::default());
        let collecting = Frame::new(Kind::Native, names::COLLECTOR);
        let knows_collector = inputs.iter().all(|input| input.profile.is_timed());
        for (side, input) in inputs.into_iter().enumerate() {
            let mut function_id = |frame: &Frame| {
                let mut name = names::stable(&frame.name);
                if uses_files && let Some(file) = names::distinguishing_file(frame) {
                    name += &format!(" ({file})");
                }
                *function_ids.entry(name).or_insert_with_key(|name| {
                    let (name, kind, tier) = (name.clone(), frame.kind, names::tier(frame));
                    stacks.functions.push(Function { name, kind, tier, depth: u32::MAX });
                    stacks.functions.len() - 1
                })
            };
            let collector = function_id(&collecting);
            let function_of: Vec<usize> = input.profile.frames.iter().map(function_id).collect();
            let mut node_id = |parent, function| {
                *node_ids.entry((parent, function)).or_insert_with(|| {
                    stacks.nodes.push(Node { parent, function, ..Node::default() });
                    stacks.nodes.len() - 1
                })
            };
            let mut node_of = vec![0];
            for &(parent, frame) in &input.profile.nodes[1..] {
                node_of.push(node_id(node_of[parent as usize], function_of[frame as usize]));
            }
            // The collector gets a leaf of its own, since a stripped Ruby has no name for it.
            let leaves = input.profile.rows.iter().map(|row| match node_of[row.stack as usize] {
                _ if idle.has(side, row) => None,
                node if knows_collector && row.activity.gc.is_some() => {
                    Some(node_id(node, collector))
                }
                node => Some(node),
            });
            let leaves: Vec<_> = leaves.collect();
            stacks.weigh(side, input, &leaves);
        }
        stacks.mark_outermost();
        stacks
    }

    /// `leaves` has the node of each row that counts.
    fn weigh(
        &mut self,
        side: usize,
        input @ Input { profile, weight, .. }: Input<'_>,
        leaves: &[Option<usize>],
    ) {
        let unit = unit_of(input);
        for (id, (row, &leaf)) in profile.rows.iter().zip(leaves).enumerate() {
            let Some(leaf) = leaf else { continue };
            self.nodes[leaf].own[side] +=
                Amount::new(weight.of(&row.weights) as f64, unit(id, &row.weights));
        }
        let first_ns = profile.timeline.samples.first().map_or(0, |sample| sample.start_ns);
        let slice_ns = profile.duration_ns.max(1) as f64 / SLICES as f64;
        for sample in &profile.timeline.samples {
            let Some(node) = leaves[sample.row as usize] else { continue };
            let amount = weight.of(&sample.weights) as f64;
            if amount == 0.0 {
                continue;
            }
            // An interval is shared out among the slices that it spans.
            let start = ((sample.start_ns - first_ns) as f64 / slice_ns).min(SLICES as f64 - 0.5);
            let end =
                (start + (sample.weights.wall_ns as f64 / slice_ns).max(1e-6)).min(SLICES as f64);
            for slice in start as usize..end.ceil() as usize {
                let inside = end.min(slice as f64 + 1.0) - start.max(slice as f64);
                *self.sliced[side].entry((node, slice)).or_default() +=
                    amount * inside / (end - start);
            }
        }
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

    /// Each stack with all that it calls, but for the stacks that are set aside. The first is the whole.
    pub fn totals(&self, is_aside: &[bool]) -> Vec<[Amount; 2]> {
        let mut totals = vec![[Amount::default(); 2]; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().rev().filter(|&(id, _)| !is_aside[id]) {
            for side in [0, 1] {
                totals[id][side] += node.own[side];
                let total = totals[id][side];
                if id != 0 {
                    totals[node.parent][side] += total;
                }
            }
        }
        totals
    }

    /// Sums up, for each function, an amount of its stacks.
    pub fn by_function(
        &self,
        amount: impl Fn(usize, &Node) -> Option<[Amount; 2]>,
    ) -> Vec<[Amount; 2]> {
        let mut sums = vec![[Amount::default(); 2]; self.functions.len()];
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            if let Some([before, after]) = amount(id, node) {
                sums[node.function][0] += before;
                sums[node.function][1] += after;
            }
        }
        sums
    }

    /// The weight in each slice of time, of the whole and then of each of these functions.
    pub fn slices(
        &self,
        side: usize,
        functions: &[usize],
        is_aside: &[bool],
    ) -> Vec<[f64; SLICES]> {
        let places: FxHashMap<usize, usize> = functions.iter().copied().zip(1..).collect();
        // For each stack, the nearest of itself and its callers that counts.
        let mut nearest = vec![0];
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            nearest.push(if node.is_outermost && places.contains_key(&node.function) {
                id
            } else {
                nearest[node.parent]
            });
        }
        let mut slices = vec![[0.0; SLICES]; functions.len() + 1];
        for (&(node, slice), weight) in
            self.sliced[side].iter().filter(|((node, _), _)| !is_aside[*node])
        {
            slices[0][slice] += weight;
            let mut id = nearest[node];
            while id != 0 {
                slices[places[&self.nodes[id].function]][slice] += weight;
                id = nearest[self.nodes[id].parent];
            }
        }
        slices
    }
}
