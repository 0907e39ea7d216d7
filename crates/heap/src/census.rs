//! From an object space to the figures and the holders of a [`HeapProfile`].

use std::cmp::Reverse;

use stackbraid_profile::holders::{self, Amount, ClassTotal, HeapProfile, Holder, Resident};
use stackbraid_runtime::object_space::{ObjectSpace, Totals, Visibility};

use crate::dominators::immediate_dominators;
use crate::graph::{Graph, Search, TooManyReferences};
use crate::malloc::Allocator;
use crate::paths::{Names, Way, best_way, first_way};
use crate::tree::{self, Branch};

/// The memory that a census needs for an object, with the first reference to it.
pub const BYTES_FOR_EACH_SLOT: u64 = 36;
/// The same for each further reference.
pub const BYTES_FOR_EACH_REFERENCE: u64 = 8;
const RETAINERS: usize = 200;

/// The objects of a heap, counted.
pub struct Census {
    profile: HeapProfile,
    totals: Totals,
}

impl Census {
    /// Walks all objects. Keys and contents that are data are given only with `values`.
    /// `spare_bytes` is the memory that references may take.
    pub fn of(
        space: &mut dyn ObjectSpace,
        values: bool,
        spare_bytes: u64,
    ) -> Result<Self, TooManyReferences> {
        let search = Search::of(space, (spare_bytes / BYTES_FOR_EACH_REFERENCE) as usize)?;
        tracing::debug!("found {} objects", search.bytes.len() - 1);
        let mut profile = HeapProfile {
            objects: search.by_class.iter().map(|class| class.objects).sum(),
            bytes: search.by_class.iter().map(|class| class.bytes).sum(),
            references: search.graph.references,
            unfollowed_references: space.unfollowed().count,
            classes: class_totals(space, &search.by_class),
            ..HeapProfile::default()
        };
        for slot in search.unreached() {
            let measured = space.measure(slot);
            match measured.object_bytes {
                Some(bytes) => profile.garbage.add(bytes),
                None => profile.free_slots.add(measured.slot_bytes),
            }
        }
        profile.free_slots.bytes += space.totals().in_empty_pages;
        // The node of each slot is dropped here, before the dominators need the memory.
        let Search { graph, bytes, .. } = { search };
        let dominators = immediate_dominators(&graph.referrers);
        tracing::debug!("found the dominators");
        let branches = tree::branches(&graph, &dominators, bytes, space.classes());
        profile.holders = holders_of(&branches, &graph, space, values);
        tracing::debug!("named the holders");
        let retainers = holders::heaviest(&profile.holders, &|holder| holder.retained_bytes);
        profile.retainers = retainers.into_iter().take(RETAINERS).map(Holder::summary).collect();
        Ok(Self { profile, totals: space.totals() })
    }

    /// Sets the objects beside the rest of a process, which has so many resident bytes, and so many
    /// of them in files.
    pub fn within(self, allocator: Allocator, resident_bytes: u64, files: u64) -> HeapProfile {
        let HeapProfile { bytes, garbage, free_slots, .. } = self.profile;
        let bytes = bytes - self.totals.untouched;
        let in_objects = bytes + garbage.bytes + free_slots.bytes;
        let outside_slots =
            in_objects.saturating_sub(self.totals.in_slots + self.totals.in_empty_pages);
        let malloc = allocator.malloc;
        let malloc_in_use = malloc.map(|malloc| {
            malloc.in_use_bytes.saturating_sub(allocator.untouched_bytes + outside_slots)
        });
        let malloc_free = malloc.map(|malloc| malloc.free_resident_bytes);
        let known = in_objects + malloc_in_use.unwrap_or(0) + malloc_free.unwrap_or(0) + files;
        let resident = Resident {
            objects: bytes,
            garbage: garbage.bytes,
            free_slots: free_slots.bytes,
            malloc_in_use,
            malloc_free,
            files,
            other: resident_bytes.saturating_sub(known),
        };
        HeapProfile { resident_bytes, resident, allocator: allocator.name, malloc, ..self.profile }
    }
}

fn class_totals(space: &dyn ObjectSpace, amounts: &[Amount]) -> Vec<ClassTotal> {
    let mut totals = Vec::new();
    for (class, &Amount { objects, bytes }) in space.classes().iter().zip(amounts) {
        if objects > 0 {
            totals.push(ClassTotal { name: class.name.clone(), objects, bytes });
        }
    }
    totals.sort_by(|a, b| (b.bytes, &a.name).cmp(&(a.bytes, &b.name)));
    totals
}

/// A branch that is shown, with the ways to it. A group that has a holder needs none.
struct Shown {
    index: usize,
    way: Option<Way>,
    other_way: Option<Way>,
}

fn shown_branches(branches: &[Branch], graph: &Graph, space: &dyn ObjectSpace) -> Vec<Shown> {
    let smallest = Holder::smallest(branches[0].bytes);
    let (mut shown, mut is_shown) = (Vec::new(), vec![true; branches.len()]);
    for (index, branch) in branches.iter().enumerate().skip(1) {
        // A module may be small once its constants have been set beside it.
        is_shown[index] = branch.bytes >= smallest && is_shown[branch.parent];
        if !is_shown[index] {
            continue;
        }
        let search = |avoided: &[u32]| best_way(graph, space.classes(), branch.node, avoided);
        let (mut way, mut other_way) = (None, None);
        if branch.members == 0 || branch.parent == 0 {
            let way = way.insert(search(&[]).unwrap_or_else(|| first_way(graph, branch.node)));
            let visibility = space.classes()[branch.class as usize].visibility;
            if let (1.., [.., referrer, _]) = (branch.members, &way[..])
                && visibility != Visibility::Code
            {
                other_way = search(&[*referrer]);
            }
        }
        shown.push(Shown { index, way, other_way });
    }
    shown
}

fn holders_of(
    branches: &[Branch],
    graph: &Graph,
    space: &mut dyn ObjectSpace,
    values: bool,
) -> Vec<Holder> {
    let shown = shown_branches(branches, graph, space);
    let ways = shown.iter().flat_map(|shown| shown.way.iter().chain(&shown.other_way));
    let names = Names::along(ways, graph, space, values);
    let mut holders = rustc_hash::FxHashMap::from_iter([(0, Holder::default())]);
    for Shown { index, way, other_way } in &shown {
        let branch = branches[*index];
        let sample = if values { space.sample(graph.slots[branch.node as usize]) } else { None };
        let path = |way: &Way| names.path(way, graph, space.classes());
        let holder = Holder {
            path: way.as_ref().map_or_else(|| holders[&branch.parent].path.clone(), path),
            class: space.classes()[branch.class as usize].name.clone(),
            objects: branch.objects,
            retained_bytes: branch.bytes,
            members: (branch.members > 0).then_some(branch.members),
            other_path: other_way.as_ref().map(path),
            sample,
            holds: Vec::new(),
        };
        holders.insert(*index, holder);
    }
    // A branch comes after its parent, so it is complete by the time that it is moved there.
    for index in shown.iter().rev().map(|shown| shown.index) {
        let holder = holders.remove(&index).expect("it was just made");
        let siblings = &mut holders.entry(branches[index].parent).or_default().holds;
        let size = |holder: &Holder| Reverse(holder.retained_bytes);
        siblings.insert(siblings.partition_point(|other| size(other) < size(&holder)), holder);
    }
    holders.remove(&0).unwrap_or_default().holds
}
