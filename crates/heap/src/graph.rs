//! The reachable objects, numbered in the order of a depth-first search.
//!
//! Most objects have one reference to them. That is kept as their parent, so that a heap of ten
//! million objects needs a few flat arrays and no list for each.

use rustc_hash::FxHashMap;
use stackbraid_profile::holders::Amount;
use stackbraid_runtime::object_space::{ClassId, ObjectSpace, RootKind, Slot};

/// An object's number. Its ancestors in the search have lower ones.
pub type Node = u32;

/// The node that refers to all roots.
pub const TOP: Node = 0;

const UNSEEN: Node = Node::MAX;
/// Marks the slot of a root. References to it are left out, as they add nothing to its life.
const ROOT: Node = Node::MAX - 1;

/// The references that are remembered, to keep an Array that has one object many times from filling memory.
const RECENT: usize = 1024;

/// A heap has more references between its objects than there is memory for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TooManyReferences;

/// The references to each node.
#[derive(Default)]
pub struct Referrers {
    /// The one through which the search found it.
    pub parents: Vec<Node>,
    /// All others, as `(to, from)`, sorted.
    pub others: Vec<(Node, Node)>,
}

impl Referrers {
    pub fn of(&self, node: Node) -> impl Iterator<Item = Node> {
        let first = self.others.partition_point(|&(to, _)| to < node);
        let others = self.others[first..].iter().take_while(move |&&(to, _)| to == node);
        [self.parents[node as usize]].into_iter().chain(others.map(|&(_, from)| from))
    }
}

#[derive(Default)]
pub struct Graph {
    pub slots: Vec<Slot>,
    pub classes: Vec<ClassId>,
    pub referrers: Referrers,
    pub roots: FxHashMap<Node, RootKind>,
    pub references: u64,
}

/// A search, which also knows the node in each slot.
pub struct Search {
    pub graph: Graph,
    /// Each node's own size.
    pub bytes: Vec<u64>,
    pub by_class: Vec<Amount>,
    nodes: Vec<Node>,
    recent: Vec<(Node, Node)>,
    most_references: usize,
}

impl Search {
    /// It keeps no more than `most_references` beside each node's first.
    pub fn of(
        space: &mut dyn ObjectSpace,
        most_references: usize,
    ) -> Result<Self, TooManyReferences> {
        let nodes = vec![UNSEEN; space.slot_count() as usize];
        let mut search = Self {
            graph: Graph::default(),
            bytes: Vec::new(),
            by_class: Vec::new(),
            nodes,
            recent: vec![(TOP, TOP); RECENT],
            most_references,
        };
        search.push(0, TOP, 0, 0);
        let mut roots = space.roots();
        roots.retain(|&(kind, slot)| {
            kind == RootKind::Other || std::mem::replace(search.node_in(slot), ROOT) != ROOT
        });
        let rank = |kind: RootKind| kind.max(RootKind::Global);
        for equals in roots.chunk_by(|a, b| rank(a.0) == rank(b.0)) {
            // A running method's hold on a cache must not hide whose cache it is.
            let first = search.graph.slots.len() as Node;
            for &(kind, slot) in equals {
                match *search.node_in(slot) {
                    ROOT if kind == RootKind::Other => {}
                    ROOT | UNSEEN => {
                        search.graph.roots.insert(search.graph.slots.len() as Node, kind);
                        search.descend(space, slot, first)?;
                    }
                    node if node >= first => {
                        search.graph.roots.insert(node, kind);
                        search.graph.referrers.others.push((node, TOP));
                    }
                    _ => {}
                }
            }
        }
        search.graph.referrers.others.sort_unstable();
        search.graph.referrers.others.dedup();
        Ok(search)
    }

    /// The slots that hold no reachable object.
    pub fn unreached(&self) -> impl Iterator<Item = Slot> {
        (0..).zip(&self.nodes).filter(|&(_, &node)| node == UNSEEN).map(|(slot, _)| slot)
    }

    fn node_in(&mut self, slot: Slot) -> &mut Node {
        &mut self.nodes[slot as usize]
    }

    fn push(&mut self, slot: Slot, parent: Node, class: ClassId, bytes: u64) -> Node {
        self.graph.slots.push(slot);
        self.graph.classes.push(class);
        self.graph.referrers.parents.push(parent);
        self.bytes.push(bytes);
        self.bytes.len() as Node - 1
    }

    /// Numbers all that a root reaches. References to nodes before `first` are left out.
    fn descend(
        &mut self,
        space: &mut dyn ObjectSpace,
        root: Slot,
        first: Node,
    ) -> Result<(), TooManyReferences> {
        // Each open node has the references from its index on in `pending`.
        let (mut pending, mut open) = (vec![root], vec![(TOP, 0)]);
        while let Some(slot) = pending.pop() {
            if self.graph.referrers.others.len() + pending.len() / 2 > self.most_references {
                return Err(TooManyReferences);
            }
            while open.pop_if(|&mut (_, start)| start as usize > pending.len()).is_some() {}
            let from = open.last().map_or(TOP, |&(node, _)| node);
            match *self.node_in(slot) {
                ROOT if from != TOP => {}
                ROOT | UNSEEN => {
                    let start = pending.len();
                    let Some((class, bytes)) = space.visit(slot, &mut pending) else { continue };
                    pending[start..].reverse();
                    let node = self.push(slot, from, class, bytes);
                    if *self.node_in(slot) == UNSEEN {
                        *self.node_in(slot) = node;
                    }
                    open.push((node, start as u32));
                    self.graph.references += (pending.len() - start) as u64;
                    if self.by_class.len() <= class as usize {
                        self.by_class.resize(class as usize + 1, Amount::default());
                    }
                    self.by_class[class as usize].add(bytes);
                }
                to if to < first || to == from => {}
                to => {
                    if std::mem::replace(&mut self.recent[to as usize % RECENT], (to, from))
                        != (to, from)
                    {
                        self.graph.referrers.others.push((to, from));
                    }
                }
            }
        }
        Ok(())
    }
}
