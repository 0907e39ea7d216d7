//! Each node's immediate dominator: the nearest node through which every path to it leads.
//!
//! This is Semi-NCA (Georgiadis, "Linear-Time Algorithms for Dominators and Related Problems"),
//! in three arrays of 32 bits. The crates that have it need several times as much for each node.

use crate::graph::{Node, Referrers};

pub fn immediate_dominators(referrers: &Referrers) -> Vec<Node> {
    let parents = &referrers.parents;
    let mut dominators = semidominators(referrers);
    // The dominator is the nearest common ancestor of the parent and the semidominator. Each node
    // also has a jump to a far ancestor, so that a long linked list is climbed in few steps.
    let (mut jumps, mut depths) = (vec![0 as Node; parents.len()], vec![0u32; parents.len()]);
    for node in 1..parents.len() {
        let (semidominator, mut above) = (dominators[node], parents[node] as usize);
        while above > semidominator as usize {
            let next = if jumps[above] >= semidominator { jumps[above] } else { dominators[above] };
            above = next as usize;
        }
        let far = jumps[above] as usize;
        let is_even = depths[above] - depths[far] == depths[far] - depths[jumps[far] as usize];
        jumps[node] = if is_even { jumps[far] } else { above as Node };
        (dominators[node], depths[node]) = (above as Node, depths[above] + 1);
    }
    dominators
}

fn semidominators(referrers: &Referrers) -> Vec<Node> {
    let mut semidominators = referrers.parents.clone();
    // A forest of the nodes that are done. `lowest` is the least semidominator on the way to `ancestors`.
    let (mut ancestors, mut lowest) = (semidominators.clone(), semidominators.clone());
    let mut way = Vec::new();
    for references in referrers.others.chunk_by(|a, b| a.0 == b.0).rev() {
        let node = references[0].0;
        let mut best = semidominators[node as usize];
        for &(_, from) in references {
            if from < node {
                best = best.min(from);
                continue;
            }
            let mut at = from as usize;
            while ancestors[at] > node {
                way.push(at as Node);
                at = ancestors[at] as usize;
            }
            while let Some(below) = way.pop() {
                let below = below as usize;
                (lowest[below], ancestors[below]) = (lowest[below].min(lowest[at]), ancestors[at]);
                at = below;
            }
            best = best.min(lowest[at]);
        }
        (semidominators[node as usize], lowest[node as usize]) = (best, best);
    }
    semidominators
}
