//! Follows a plan's links from outside. The eBPF program does the same from inside the kernel.

use std::cell::RefCell;
use std::collections::VecDeque;

use stackbraid_snapshot::links::*;
use stackbraid_snapshot::{Address, CapturePlan, Fields, Memory, Snapshot, WORD};

thread_local! {
    /// Each entry is the address of an object that was sent, plus the tag that it was sent under.
    static SENT: RefCell<Vec<u64>> = RefCell::new(vec![0; SENT_ENTRIES as usize]);
}

/// What an object is sent under. A tag changes when its objects' addresses may have been reused.
struct Tags {
    seed: u64,
    young: u64,
    old: u64,
    /// `None` while the collector is busy, when no object counts as old.
    old_flags: Option<u64>,
}

impl Tags {
    fn new(links: &Links, snapshot: &Snapshot) -> Self {
        let seed = links.edition.wrapping_mul(SPREAD);
        let tag = |count: u64, is_old: u64| {
            seed.wrapping_add(count.wrapping_mul(2) | is_old).wrapping_mul(SPREAD)
        };
        let word = |at| snapshot.memory.word(at);
        let by_collector = |lifetimes: Lifetimes| {
            let (state, old) = (word(lifetimes.state)?, tag(word(lifetimes.old_count)?, 1));
            let young = tag(word(lifetimes.young_count)?, 0);
            Some(if state & lifetimes.busy_bits == 0 {
                Self { seed, young, old, old_flags: Some(lifetimes.old_flags) }
            } else {
                let young = young.wrapping_add(state & lifetimes.phase_bits).wrapping_mul(SPREAD);
                Self { seed, young, old, old_flags: None }
            })
        };
        links.lifetimes.and_then(by_collector).unwrap_or_else(|| {
            let only_now = fastrand::u64(..);
            Self { seed, young: only_now, old: only_now, old_flags: None }
        })
    }

    fn entry_of(&self, object: Address) -> usize {
        ((object.0 >> 4).wrapping_add(self.seed) % SENT_ENTRIES) as usize
    }

    /// What says that the object with these flags has been sent.
    fn entry_for(&self, object: Address, flags: u64) -> u64 {
        let is_old = self.old_flags.is_some_and(|old| flags & old == old);
        object.0.wrapping_add(if is_old { self.old } else { self.young })
    }
}

struct Follower<'a> {
    links: &'a Links,
    memory: &'a dyn Memory,
    snapshot: &'a mut Snapshot,
    tags: Tags,
    sent: &'a mut [u64],
    /// The copies whose links have yet to be followed.
    queue: VecDeque<(Address, Vec<u8>, RuleId)>,
    taken_bytes: u64,
}

/// An interpreter's frames, leaf first.
pub struct Frames {
    pub leaf: Address,
    pub bytes: Vec<u8>,
    pub frame_size: u64,
    /// Not all of their values were copied.
    pub is_cut: bool,
    /// Their code, and their environments' methods.
    pub objects: Vec<Address>,
}

/// Adds to a snapshot what its marked frames, and then its frames' objects, lead to.
pub fn follow(links: &Links, memory: &dyn Memory, frames: &Frames, snapshot: &mut Snapshot) {
    let &Frames { leaf, ref bytes, frame_size, ref objects, .. } = frames;
    SENT.with_borrow_mut(|sent| {
        let (tags, queue) = (Tags::new(links, snapshot), VecDeque::new());
        let mut follower = Follower { links, memory, snapshot, tags, sent, queue, taken_bytes: 0 };
        for mark in links.marks {
            let is_marked = |frame: &[u8]| {
                frame.word_at(0).is_some_and(|word| word.wrapping_sub(mark.low) < mark.count)
            };
            if let Some(index) = bytes.chunks_exact(frame_size as usize).rposition(is_marked) {
                let frame = leaf + index as u64 * frame_size;
                follower.follow_root(frame, &Link::to(0, frame_size, mark.rule));
            }
        }
        let link = Link::to(0, links.object_length, links.object_rule).once();
        for &object in objects.iter().take(MAX_ROOTS as usize) {
            follower.follow_root(object, &link);
        }
    });
}

/// Notes the objects that a sample has brought, so that a copy from outside leaves them out.
pub fn note_sent(plan: &CapturePlan, snapshot: &Snapshot) {
    if let Some(links) = &plan.links
        && !snapshot.objects.is_empty()
    {
        let tags = Tags::new(links, snapshot);
        SENT.with_borrow_mut(|sent| {
            for &at in &snapshot.objects {
                sent[tags.entry_of(at)] = tags.entry_for(at, snapshot.memory.word(at).unwrap_or(0));
            }
        });
    }
}

fn is_pointer(word: Address, link: &Link) -> bool {
    word.0 >= LOWEST_POINTER && word.0 & link.tag_bits == 0
}

impl Follower<'_> {
    fn follow_root(&mut self, root: Address, link: &Link) {
        if is_pointer(root, link) {
            self.take(root, link.length, link);
        }
        while let Some((address, bytes, rule)) = self.queue.pop_front() {
            for link in &self.links.rules[rule as usize] {
                self.follow_link(address, &bytes, link);
            }
        }
    }

    fn follow_link(&mut self, address: Address, bytes: &[u8], link: &Link) {
        for item in (0..link.items).map(|index| index * link.stride) {
            let Some(stored) = bytes.pointer_at(item + link.pointer_at) else { return };
            let pointer = if link.is_inside == 1 { address + item } else { stored };
            let word = |at| bytes.word_at(item + at).unwrap_or(0);
            if !link.test.passes(word(link.test.at)) {
                continue;
            }
            if is_pointer(pointer, link) {
                let counted = (word(link.count_at) & link.count_mask) * link.bits_each / 8;
                self.take(pointer + link.offset, (link.length + counted).min(link.limit), link);
            }
            if link.is_unique == 1 {
                return;
            }
        }
    }

    fn take(&mut self, at: Address, length: u64, link: &Link) {
        let (tags, is_once) = (&self.tags, link.is_once == 1);
        let entry = &mut self.sent[tags.entry_of(at)];
        let was_sent = is_once && [tags.young, tags.old].contains(&entry.wrapping_sub(at.0));
        if was_sent || self.taken_bytes > MAX_BYTES {
            return;
        }
        let Some(bytes) = self.memory.bytes(at, length) else { return };
        self.snapshot.memory.insert(at, &bytes);
        let is_shallow = is_once && self.taken_bytes > DEEP_BYTES;
        self.taken_bytes += COPY_OVERHEAD + length.next_multiple_of(WORD);
        if is_shallow {
            return;
        }
        if is_once {
            *entry = tags.entry_for(at, bytes.word_at(0).unwrap_or(0));
            self.snapshot.objects.push(at);
        }
        self.queue.push_back((at, bytes, link.rule));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const YOUNG: Address = Address(0x1_0000);
    const OLD: Address = Address(0x2_0000);
    const OLD_FLAG: u64 = 0x20;
    /// The state, the count of collections, and that of major ones.
    const COLLECTOR: Address = Address(0x100);

    /// Each object is its flags, and a pointer to a name that lies just behind it.
    struct Objects;

    impl Memory for Objects {
        fn read_some(&self, at: Address, into: &mut [u8]) -> usize {
            let words = [if at == OLD { OLD_FLAG } else { 0 }, at.0 + 0x100];
            into.copy_from_slice(&bytemuck::bytes_of(&words)[..into.len()]);
            into.len()
        }
    }

    /// The objects that come with a sample, with their names.
    fn sent(edition: u64, collector: [u64; 3]) -> Vec<Address> {
        let lifetimes = Lifetimes {
            state: COLLECTOR,
            young_count: COLLECTOR + WORD,
            old_count: COLLECTOR + 2 * WORD,
            old_flags: OLD_FLAG,
            busy_bits: 1,
            phase_bits: 3,
        };
        let links = Links {
            rules: [vec![], vec![Link::to(WORD, WORD, NO_LINKS)]].into(),
            object_length: 2 * WORD,
            object_rule: 1,
            marks: Default::default(),
            lifetimes: Some(lifetimes),
            edition,
        };
        let mut snapshot = Snapshot::default();
        snapshot.memory.insert(COLLECTOR, bytemuck::bytes_of(&collector));
        let objects = vec![YOUNG, Address::NULL, OLD, YOUNG];
        let frames =
            Frames { leaf: Address::NULL, bytes: vec![], frame_size: 8, objects, is_cut: false };
        follow(&links, &Objects, &frames, &mut snapshot);
        assert!(
            snapshot.objects.iter().all(|&object| snapshot.memory.word(object + 0x100).is_some())
        );
        snapshot.objects
    }

    #[test]
    fn an_object_is_sent_again_only_when_another_may_have_its_address() {
        assert_eq!(sent(1, [0, 5, 1]), [YOUNG, OLD]);
        assert_eq!(sent(1, [0, 5, 1]), []);
        assert_eq!(sent(1, [0, 6, 1]), [YOUNG], "after a minor collection");
        assert_eq!(sent(1, [1, 7, 2]), [YOUNG, OLD], "while a major one marks");
        assert_eq!(sent(1, [1, 7, 2]), []);
        assert_eq!(sent(1, [2, 7, 2]), [YOUNG, OLD], "once it sweeps");
        assert_eq!(sent(2, [2, 7, 2]), [YOUNG, OLD], "for a new edition");
    }
}
