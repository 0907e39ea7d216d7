use stackbraid_runtime::object_space::*;
use stackbraid_snapshot::Address;

use crate::dominators::immediate_dominators;
use crate::graph::{Search, TOP};
use crate::{Allocator, Census};

const MIB: u64 = 1 << 20;

/// Objects as `(class, bytes, references)`. A reference is named after its target's class.
struct Invented {
    objects: Vec<(ClassId, u64, Vec<Slot>)>,
    roots: Vec<(RootKind, Slot)>,
    classes: Vec<Class>,
}

impl Invented {
    fn new(objects: Vec<(ClassId, u64, Vec<Slot>)>, roots: &[(RootKind, Slot)]) -> Self {
        let class = |name: &str| Class { name: name.into(), visibility: Visibility::Visible };
        Self { objects, roots: roots.to_vec(), classes: ["A", "B", "C"].map(class).to_vec() }
    }

    fn reached_without(&self, removed: Option<Slot>) -> Vec<bool> {
        let mut reached = vec![false; self.objects.len()];
        let mut pending: Vec<Slot> = self.roots.iter().map(|root| root.1).collect();
        while let Some(slot) = pending.pop() {
            if Some(slot) != removed && !std::mem::replace(&mut reached[slot as usize], true) {
                pending.extend(&self.objects[slot as usize].2);
            }
        }
        reached
    }

    fn retainers(mut self) -> Vec<(String, u64)> {
        let allocator = Allocator { name: String::new(), malloc: None, untouched_bytes: 0 };
        let retainers =
            Census::of(&mut self, false, u64::MAX).unwrap().within(allocator, 0, 0).retainers;
        retainers.iter().map(|holder| (holder.path.join(" "), holder.retained_bytes)).collect()
    }
}

impl ObjectSpace for Invented {
    fn slot_count(&self) -> u32 {
        self.objects.len() as u32
    }

    fn totals(&self) -> Totals {
        Totals::default()
    }

    fn address(&self, slot: Slot) -> Address {
        Address(slot.into())
    }

    fn roots(&self) -> Vec<(RootKind, Slot)> {
        self.roots.clone()
    }

    fn visit(&mut self, slot: Slot, references: &mut Vec<Slot>) -> Option<(ClassId, u64)> {
        let (class, bytes, own) = &self.objects[slot as usize];
        references.extend(own);
        Some((*class, *bytes))
    }

    fn measure(&mut self, slot: Slot) -> Measured {
        Measured { slot_bytes: 0, object_bytes: Some(self.objects[slot as usize].1) }
    }

    fn classes(&self) -> &[Class] {
        &self.classes
    }

    fn unfollowed(&self) -> Unfollowed {
        Unfollowed::default()
    }

    fn name_root(&mut self, slot: Slot) -> String {
        format!("$root{slot}")
    }

    fn name_references(&mut self, _: Slot, to: &[Slot], _: bool) -> Vec<Option<Step>> {
        let class = |slot: &Slot| self.objects[*slot as usize].0;
        to.iter().map(|slot| Some(Step::Relative(format!("@to{}", class(slot))))).collect()
    }

    fn sample(&mut self, _: Slot) -> Option<String> {
        None
    }
}

#[test]
fn a_node_dominates_what_is_lost_without_it() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..500 {
        let count = random.u32(1..40);
        let mut slots =
            |most| (0..random.u32(1..=most)).map(|_| random.u32(..count)).collect::<Vec<_>>();
        let objects = (0..count).map(|_| (0, 1, slots(3))).collect();
        let roots: Vec<_> = slots(3).into_iter().map(|slot| (RootKind::Other, slot)).collect();
        let mut space = Invented::new(objects, &roots);
        let graph = Search::of(&mut space, usize::MAX).unwrap().graph;
        let dominators = immediate_dominators(&graph.referrers);
        let reached = space.reached_without(None).into_iter().filter(|&is| is).count();
        assert_eq!(graph.slots.len() - 1, reached);
        for removed in 1..graph.slots.len() as u32 {
            let left = space.reached_without(Some(graph.slots[removed as usize]));
            for node in 1..graph.slots.len() as u32 {
                let above = |&at: &u32| (at != TOP).then(|| dominators[at as usize]);
                let is_dominated = std::iter::successors(Some(node), above).any(|at| at == removed);
                assert_eq!(is_dominated, !left[graph.slots[node as usize] as usize]);
            }
        }
    }
}

#[test]
fn a_wrapper_is_passed_over_and_a_running_thread_does_not_hide_the_holder() {
    let objects = vec![(0, 40, vec![1]), (1, 40, vec![2]), (2, MIB, vec![]), (0, 40, vec![2])];
    let space = Invented::new(objects, &[(RootKind::Global, 0), (RootKind::Thread, 3)]);
    assert_eq!(space.retainers(), [("$root0 @to1 @to2".to_owned(), MIB)]);
}

#[test]
fn objects_in_two_collections_are_one_group() {
    let members: Vec<Slot> = (2..1002).collect();
    let mut objects = vec![(0, 40, members.clone()), (0, 40, members)];
    objects.resize(1002, (1, 1000, vec![]));
    objects.push((2, 40, vec![0, 1]));
    let space = Invented::new(objects.clone(), &[(RootKind::Module, 1002)]);
    assert_eq!(space.retainers(), [("$root1002 @to0 @to1".to_owned(), 1_000_000)]);
    let space = Invented::new(objects, &[(RootKind::Global, 0), (RootKind::Global, 1)]);
    assert_eq!(space.retainers(), [("$root0 @to1".to_owned(), 1_000_000)]);
}

#[test]
fn references_take_no_more_memory_than_is_spare() {
    let objects = vec![(0, 40, Vec::from_iter(0..100)); 100];
    let mut space = Invented::new(objects, &[(RootKind::Other, 0)]);
    assert_eq!(
        [8_000, 160_000].map(|spare| Census::of(&mut space, false, spare).is_ok()),
        [false, true]
    );
}

/// Each link refers to the next, and the last to them all, which makes plain Semi-NCA quadratic.
#[test]
fn a_list_of_a_million_links_is_one_holder() {
    const LINKS: u32 = 500_000;
    let mut objects: Vec<_> = (1..=LINKS).map(|next| (0, 40, vec![next])).collect();
    objects.push((1, 40, (LINKS + 1..=2 * LINKS).collect()));
    objects[0].2.extend(LINKS + 1..=2 * LINKS);
    objects.resize(2 * LINKS as usize + 1, (2, 40, vec![]));
    let retainers = Invented::new(objects, &[(RootKind::Global, 0)]).retainers();
    assert_eq!(retainers[0], ("$root0".to_owned(), 40 * (2 * u64::from(LINKS) + 1)));
    assert_eq!(retainers.len(), 1);
}
