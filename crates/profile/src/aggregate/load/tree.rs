//! The frames, stacks and rows of a profile that is being read, each kept once.

use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::aggregate::{Fold, FrameId, NodeId, Profile, Row, RowId, Table, is_own, number};
use crate::{Activity, CodeAddress, Descriptor, Frame, Module, Spot, Weights};

/// A row's thread, activity, stack, endpoint and descriptor.
type RowKey = (usize, Activity, NodeId, Option<u32>, Option<u32>);

#[derive(Default)]
pub struct Tree {
    texts: FxHashSet<Rc<str>>,
    modules: FxHashSet<Rc<Module>>,
    pub frames: Table<Frame>,
    pub nodes: Vec<(NodeId, FrameId)>,
    node_ids: FxHashMap<(NodeId, FrameId), NodeId>,
    pub rows: Vec<Row>,
    row_ids: FxHashMap<RowKey, RowId>,
    pub endpoints: Table<String>,
    pub descriptors: Table<Descriptor>,
    /// For a tree that is made from another, what each of that one's rows became.
    moved_rows: Vec<Option<RowId>>,
}

fn intern<T: Eq + Hash + ?Sized>(known: &mut FxHashSet<Rc<T>>, value: Rc<T>) -> Rc<T> {
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(Rc::clone(&value));
        value
    })
}

impl Tree {
    pub fn new() -> Self {
        Self { nodes: vec![(0, 0)], ..Self::default() }
    }

    /// Frames that differ only in their address become one.
    pub fn frame_id(&mut self, mut frame: Frame) -> FrameId {
        frame.name = intern(&mut self.texts, frame.name);
        frame.file = frame.file.map(|file| intern(&mut self.texts, file));
        frame.code = frame.code.map(|at| CodeAddress {
            module: intern(&mut self.modules, at.module),
            offset: 0,
            spot: Spot::Function,
        });
        number(&mut self.frames, frame)
    }

    pub fn node_id(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        *self.node_ids.entry((parent, frame)).or_insert_with(|| {
            self.nodes.push((parent, frame));
            self.nodes.len() as NodeId - 1
        })
    }

    pub fn add_row(&mut self, row: Row) -> RowId {
        let key = (row.thread, row.activity, row.stack, row.endpoint, row.descriptor);
        let id = *self.row_ids.entry(key).or_insert_with(|| {
            self.rows.push(Row { weights: Weights::default(), ..row });
            self.rows.len() as RowId - 1
        });
        self.rows[id as usize].weights += row.weights;
        self.rows[id as usize].is_idle &= row.is_idle;
        id
    }

    /// A profile's stacks without the frames that a fold hides.
    pub fn folded(profile: &Profile, fold: &Fold) -> Self {
        let mut tree = Self { frames: profile.frames.iter().cloned().collect(), ..Self::new() };
        // What each stack becomes, and whether it ends in folded code.
        let mut stacks = vec![(0, false)];
        for &(parent, id) in &profile.nodes[1..] {
            let (node, mut is_inside) = stacks[parent as usize];
            let is_hidden = fold.hides(id, profile.frame(id), &mut is_inside);
            stacks.push((if is_hidden { node } else { tree.node_id(node, id) }, is_inside));
        }
        for row in &profile.rows {
            let id = tree.add_row(Row { stack: stacks[row.stack as usize].0, ..*row });
            tree.moved_rows.push(Some(id));
        }
        tree
    }

    /// A profile's frames and stacks, with no rows.
    fn like(profile: &Profile) -> Self {
        let frames = profile.frames.iter().cloned().collect();
        Self { frames, nodes: profile.nodes.clone(), ..Self::default() }
    }

    /// A profile's rows that have one of the frames for which `is_wanted` is set.
    pub fn focused(profile: &Profile, is_wanted: &[bool]) -> Self {
        let (mut tree, mut has_one) = (Self::like(profile), vec![false]);
        for &(parent, frame) in &profile.nodes[1..] {
            has_one.push(has_one[parent as usize] || is_wanted[frame as usize]);
        }
        for &row in &profile.rows {
            let id = if has_one[row.stack as usize] { Some(tree.add_row(row)) } else { None };
            tree.moved_rows.push(id);
        }
        tree
    }

    /// Leaves out the stacks and frames that no row has, so that a report holds only what was chosen.
    pub fn move_into(self, profile: &mut Profile) {
        let Self { frames, nodes, node_ids, mut rows, row_ids, moved_rows, .. } = self;
        drop((node_ids, row_ids));
        let mut is_used = vec![false; nodes.len()];
        rows.iter().for_each(|row| is_used[row.stack as usize] = true);
        for (id, &(parent, _)) in nodes.iter().enumerate().rev() {
            is_used[parent as usize] |= is_used[id];
        }
        let (mut node_ids, mut used_frames) = (vec![0; nodes.len()], Table::default());
        profile.nodes = vec![(0, 0)];
        for (id, &(parent, frame)) in nodes.iter().enumerate().skip(1) {
            if is_used[id] {
                node_ids[id] = profile.nodes.len() as NodeId;
                profile.nodes.push((node_ids[parent as usize], number(&mut used_frames, frame)));
            }
        }
        profile.frames = used_frames.into_iter().map(|id| frames[id as usize].clone()).collect();
        profile.own_frames = profile.frames.iter().map(is_own).collect();
        rows.iter_mut().for_each(|row| row.stack = node_ids[row.stack as usize]);
        profile.rows = rows;
        if !moved_rows.is_empty() {
            profile.timeline.renumber(&moved_rows);
            for request in &mut profile.requests {
                request
                    .rows
                    .retain_mut(|(id, _)| moved_rows[*id as usize].map(|new| *id = new).is_some());
            }
        }
    }
}

impl Profile {
    /// A profile of these rows alone, with no timeline, collections or warnings. Equal rows add up.
    pub fn with_rows(&self, rows: impl IntoIterator<Item = Row>) -> Self {
        let mut tree = Tree::like(self);
        rows.into_iter().for_each(|row| _ = tree.add_row(row));
        let mut part = Self {
            is_collapsed: self.is_collapsed,
            count_decimals: self.count_decimals,
            start: self.start.clone(),
            duration_ns: self.duration_ns,
            processes: self.processes.clone(),
            threads: self.threads.clone(),
            endpoints: self.endpoints.clone(),
            descriptors: self.descriptors.clone(),
            ..Self::default()
        };
        tree.move_into(&mut part);
        part
    }
}
