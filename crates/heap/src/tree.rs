//! Cutting the dominator tree down to what a person can read: large objects one by one, and the
//! others summed by their holder and their class.

use rustc_hash::FxHashMap;
use stackbraid_profile::holders::Holder;
use stackbraid_runtime::object_space::{Class, ClassId, RootKind, Visibility};

use crate::graph::{Graph, Node, TOP};

/// The levels of objects, and of groups below them. A linked list would have millions.
const DEEPEST_OBJECT: u8 = 16;
const DEEPEST_GROUP: u8 = 4;

/// An object or a group.
#[derive(Clone, Copy, Default)]
pub struct Branch {
    /// An earlier branch. The first stands for the whole heap.
    pub parent: usize,
    /// The object, or a typical member.
    pub node: Node,
    pub class: ClassId,
    pub objects: u64,
    pub bytes: u64,
    /// 0 unless it is a group.
    pub members: u64,
    object_depth: u8,
    group_depth: u8,
}

/// `bytes` has each node's own size.
pub fn branches(
    graph: &Graph,
    dominators: &[Node],
    mut bytes: Vec<u64>,
    classes: &[Class],
) -> Vec<Branch> {
    for node in (1..dominators.len()).rev() {
        bytes[dominators[node] as usize] += bytes[node];
    }
    let smallest = Holder::smallest(bytes[TOP as usize]);
    let mut tree = vec![Branch { bytes: bytes[TOP as usize], ..Branch::default() }];
    let mut groups = FxHashMap::<(u32, ClassId), u32>::default();
    let mut branch_of = vec![0u32; dominators.len()];
    for (node, &dominator) in dominators.iter().enumerate().skip(1) {
        let (mut parent, class) = (branch_of[dominator as usize], graph.classes[node]);
        let visibility = classes[class as usize].visibility;
        // What a module or a thread holds stands beside it and not below, since one inline cache is
        // enough to make a constant's value independent of its module.
        if visibility == Visibility::Visible && is_namespace(graph, &tree[parent as usize]) {
            let is_shared = branch_of[graph.referrers.parents[node] as usize] != parent;
            if is_shared || bytes[node] >= smallest {
                tree[std::mem::take(&mut parent) as usize].bytes -= bytes[node];
            }
        }
        let above = tree[parent as usize];
        let mut branch = Branch { parent: parent as usize, node: node as Node, class, ..above };
        (branch.objects, branch.bytes, branch.members) = (0, 0, 0);
        let index = if parent != 0 && visibility == Visibility::Part {
            parent
        } else if bytes[node] >= smallest && (parent == 0 || has_room_for(&above, bytes[node])) {
            branch.object_depth += 1;
            tree.push(Branch { bytes: bytes[node], ..branch });
            tree.len() as u32 - 1
        } else if above.members > 0 && (above.class == class || above.group_depth == DEEPEST_GROUP)
        {
            parent
        } else {
            branch.group_depth += 1;
            let index = *groups.entry((parent, class)).or_insert_with(|| {
                tree.push(branch);
                tree.len() as u32 - 1
            });
            tree[index as usize].members += 1;
            tree[index as usize].bytes += bytes[node];
            index
        };
        branch_of[node] = index;
        tree[index as usize].objects += 1;
    }

    // A typical member is the one at which half of its group's bytes have been seen.
    let mut seen = vec![0; tree.len()];
    for (node, &index) in branch_of.iter().enumerate() {
        let (branch, seen) = (&mut tree[index as usize], &mut seen[index as usize]);
        if *seen * 2 < branch.bytes && branch_of[dominators[node] as usize] != index {
            (branch.node, *seen) = (node as Node, *seen + bytes[node]);
        }
    }
    for index in (1..tree.len()).rev() {
        let Branch { parent, objects, .. } = tree[index];
        tree[parent].objects += objects;
    }
    tree
}

fn is_namespace(graph: &Graph, branch: &Branch) -> bool {
    branch.members == 0
        && branch.parent == 0
        && matches!(graph.roots.get(&branch.node), Some(RootKind::Module | RootKind::Thread))
}

/// Whether an object of this size gets a branch of its own under that of its holder.
fn has_room_for(holder: &Branch, bytes: u64) -> bool {
    holder.members == 0
        && holder.object_depth < DEEPEST_OBJECT
        && bytes >= holder.bytes / Holder::PARTS_OF_HOLDER
}
