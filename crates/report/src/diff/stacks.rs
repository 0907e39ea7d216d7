//! What some of the rows of both profiles weigh, in each stack and each slice of time.

use rustc_hash::FxHashMap;
use stackbraid_profile::Weights;
use stackbraid_profile::aggregate::{Row, Weight};

use super::input::Input;
use super::significance::{Amount, SLICES};
use super::tree::{Node, Tree};

/// The threads that are not running are polled about this often.
pub const POLL_NS: f64 = 10e6;

pub struct Stacks<'a> {
    pub tree: &'a Tree,
    /// For each stack, the samples that end there, before and after.
    pub own: Vec<[Amount; 2]>,
    /// The weight of each stack in each slice of time. Collapsed stacks have none.
    sliced: [FxHashMap<(usize, usize), f64>; 2],
}

/// What one observation of a row stands for. A wait is one observation, however often it was
/// polled, or one for each `longest_ns` of it.
fn unit_of(input: Input<'_>, longest_ns: f64) -> impl Fn(usize, &Weights) -> f64 {
    let Input { profile, weight, .. } = input;
    let mut samples = vec![0.0; profile.rows.len()];
    profile.timeline.samples.iter().for_each(|sample| samples[sample.row as usize] += 1.0);
    let weighed = profile.timeline.samples.iter().filter(|one| weight.of(&one.weights) > 0);
    let per_sample = profile.total(weight) as f64 / weighed.count().max(1) as f64;
    let period_ns = 1e9 / f64::from(profile.start.rate_hz.max(1));
    move |row, weights| match weight {
        Weight::Samples => 1.0 / profile.unscaled(1),
        Weight::Allocations | Weight::Memory => per_sample,
        _ if weights.samples > 0 => weight.of(weights) as f64 / weights.samples as f64,
        _ => (weights.wall_ns as f64 / samples[row]).min(longest_ns).max(period_ns.max(POLL_NS)),
    }
}

impl<'a> Stacks<'a> {
    /// `place` is given each row's side and node, and says at which node it counts, if at all.
    pub fn new(
        tree: &'a Tree,
        inputs: [Input<'_>; 2],
        longest_wait_ns: f64,
        place: impl Fn(usize, &Row, usize) -> Option<usize>,
    ) -> Self {
        let own = vec![Default::default(); tree.nodes.len()];
        let mut stacks = Self { tree, own, sliced: Default::default() };
        for (side, input) in inputs.into_iter().enumerate() {
            let rows = input.profile.rows.iter().zip(&tree.leaves[side]);
            let leaves: Vec<_> = rows.map(|(row, &leaf)| place(side, row, leaf)).collect();
            let unit = unit_of(input, longest_wait_ns);
            for (id, (row, &leaf)) in input.profile.rows.iter().zip(&leaves).enumerate() {
                let Some(leaf) = leaf else { continue };
                stacks.own[leaf][side] +=
                    Amount::new(input.weight.of(&row.weights) as f64, unit(id, &row.weights));
            }
            stacks.slice(side, input, &leaves);
        }
        stacks
    }

    /// `leaves` has the node of each row that counts.
    fn slice(&mut self, side: usize, input: Input<'_>, leaves: &[Option<usize>]) {
        let Input { profile, weight, .. } = input;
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

    /// Each stack with all that it calls, but for the stacks that are set aside. The first is the whole.
    pub fn totals(&self, is_aside: &[bool]) -> Vec<[Amount; 2]> {
        let mut totals = vec![[Amount::default(); 2]; self.tree.nodes.len()];
        for (id, node) in self.tree.nodes.iter().enumerate().rev() {
            for side in [0, 1] {
                if !is_aside[id] {
                    totals[id][side] += self.own[id][side];
                }
                let total = totals[id][side];
                if id != 0 {
                    totals[node.parent][side] += total;
                }
            }
        }
        totals
    }

    /// The whole, and each function with all that it calls, but for the stacks that are set aside.
    pub fn function_totals(&self, is_aside: &[bool]) -> ([Amount; 2], Vec<[Amount; 2]>) {
        let totals = self.totals(is_aside);
        (totals[0], self.by_function(|id, node| node.is_outermost.then_some(totals[id])))
    }

    /// Sums up, for each function, an amount of its stacks.
    pub fn by_function(
        &self,
        amount: impl Fn(usize, &Node) -> Option<[Amount; 2]>,
    ) -> Vec<[Amount; 2]> {
        let mut sums = vec![[Amount::default(); 2]; self.tree.functions.len()];
        for (id, node) in self.tree.nodes.iter().enumerate().skip(1) {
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
        for (id, node) in self.tree.nodes.iter().enumerate().skip(1) {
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
                slices[places[&self.tree.nodes[id].function]][slice] += weight;
                id = nearest[self.tree.nodes[id].parent];
            }
        }
        slices
    }
}
