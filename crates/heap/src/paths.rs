//! The paths by which a person knows objects, such as `Cache::STORE → @entries → [:users]`.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use stackbraid_runtime::object_space::{Class, ObjectSpace, RootKind, Slot, Step, Visibility};

use crate::graph::{Graph, Node, TOP};

/// A search gives up after this many references, and takes the way by which the object was found.
const PATIENCE: usize = 20_000;
/// Of a longer way, only the two ends are kept.
const LONGEST_WAY: usize = 24;
/// Stands for the nodes between those ends.
const GAP: Node = Node::MAX;

/// Nodes of which each refers to the next. The first is a root.
pub type Way = Vec<Node>;

fn cost(graph: &Graph, classes: &[Class], from: Node, to: Node) -> u32 {
    if from == TOP {
        return if graph.roots.get(&to) == Some(&RootKind::Other) { 100 } else { 0 };
    }
    match classes[graph.classes[from as usize] as usize].visibility {
        Visibility::Visible | Visibility::Part => 1,
        Visibility::Code => 20,
    }
}

/// The most readable way to `node` that does not come through `avoided`, searched backwards.
pub fn best_way(graph: &Graph, classes: &[Class], node: Node, avoided: &[Node]) -> Option<Way> {
    let mut towards = FxHashMap::<Node, Node>::default();
    let (mut queue, mut patience) = (BinaryHeap::from([Reverse((0, node, node))]), PATIENCE);
    while let Some(Reverse((distance, at, next))) = queue.pop() {
        let Entry::Vacant(entry) = towards.entry(at) else { continue };
        entry.insert(next);
        if at == TOP {
            let step = |&at: &Node| (at != node).then(|| towards[&at]);
            return Some(shortened(std::iter::successors(Some(next), step).collect()));
        }
        // An object that everything refers to must not use up all patience.
        for from in graph.referrers.of(at).take(PATIENCE / 20) {
            patience = patience.checked_sub(1)?;
            if !avoided.contains(&from) {
                queue.push(Reverse((distance + cost(graph, classes, from, at), from, at)));
            }
        }
    }
    None
}

/// The way by which the depth-first search found `node`.
pub fn first_way(graph: &Graph, node: Node) -> Way {
    let parent = |&at: &Node| Some(graph.referrers.parents[at as usize]).filter(|&at| at != TOP);
    let mut way: Way = std::iter::successors(Some(node), parent).collect();
    way.reverse();
    shortened(way)
}

fn shortened(way: Way) -> Way {
    if way.len() <= LONGEST_WAY {
        return way;
    }
    [&way[..LONGEST_WAY / 2], &[GAP], &way[way.len() - LONGEST_WAY / 4..]].concat()
}

/// The names of the references along some ways.
pub struct Names(FxHashMap<(Node, Node), Step>);

impl Names {
    /// Each object is asked once, as it may have millions of references.
    pub fn along<'a>(
        ways: impl Iterator<Item = &'a Way>,
        graph: &Graph,
        space: &mut dyn ObjectSpace,
        values: bool,
    ) -> Self {
        let mut wanted = BTreeMap::<Node, Vec<Node>>::new();
        for way in ways {
            for (&from, &to) in [TOP].iter().chain(way).zip(way) {
                if from != GAP && to != GAP {
                    wanted.entry(from).or_default().push(to);
                }
            }
        }
        let slot = |&node: &Node| graph.slots[node as usize];
        let mut names = FxHashMap::default();
        for (from, mut to) in wanted {
            to.sort_unstable();
            to.dedup();
            let slots: Vec<Slot> = to.iter().map(slot).collect();
            let steps = match from {
                TOP => {
                    slots.iter().map(|&root| Some(Step::Absolute(space.name_root(root)))).collect()
                }
                _ => space.name_references(slot(&from), &slots, values),
            };
            names.extend(
                to.into_iter().zip(steps).filter_map(|(to, step)| Some(((from, to), step?))),
            );
        }
        Self(names)
    }

    pub fn path(&self, way: &Way, graph: &Graph, classes: &[Class]) -> Vec<String> {
        let mut path = Vec::new();
        for (&from, &to) in [TOP].iter().chain(way).zip(way) {
            match self.0.get(&(from, to)) {
                Some(Step::Absolute(name)) => path = vec![name.clone()],
                Some(Step::Relative(name)) => path.push(name.clone()),
                None if to == GAP => path.push("…".into()),
                None => {
                    let class = &classes[graph.classes[to as usize] as usize];
                    match class.visibility {
                        Visibility::Visible => path.push(format!("#<{}>", class.name)),
                        Visibility::Code => path.push(class.name.clone()),
                        Visibility::Part => {}
                    }
                }
            }
        }
        path
    }
}
