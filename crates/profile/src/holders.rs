//! Who holds a process's memory. This is also the JSON of `stackbraid heap`, which `diff` reads back.

use serde::{Deserialize, Serialize};

/// A holder that passes this share of its weight to one object only wraps that.
const WRAPPED: f64 = 0.8;
/// An element of a collection is named on its own only if it has this share of the collection's weight.
const LARGE_ELEMENT: f64 = 0.25;

/// One look at a heap. All counts are of reachable objects, but for those of garbage and free slots.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HeapProfile {
    /// The process.
    pub pid: u32,
    /// Its runtime's name and version.
    pub runtime: String,
    /// How long it was stopped; `None` for a core file.
    pub pause_s: Option<f64>,
    /// Its resident memory; for a core file, the dumped pages that are not all zeros.
    pub resident_bytes: u64,
    /// The same, by what it is used for.
    pub resident: Resident,
    /// How many objects there are.
    pub objects: u64,
    /// Their sizes, as `ObjectSpace.memsize_of` gives them.
    pub bytes: u64,
    /// The references that were followed.
    pub references: u64,
    /// References that led to no object, and objects whose references could not all be listed.
    pub unfollowed_references: u64,
    /// What the next full collection would free.
    pub garbage: Amount,
    /// The slots that hold no object.
    pub free_slots: Amount,
    /// The name of the allocator behind `malloc`.
    pub allocator: String,
    /// `None` where we can't read that allocator.
    pub malloc: Option<Malloc>,
    /// The largest first.
    pub classes: Vec<ClassTotal>,
    /// The holders that are worth naming, the largest first.
    pub retainers: Vec<Holder>,
    /// The dominator tree, with its small branches summed by class.
    pub holders: Vec<Holder>,
}

/// Parts of the resident memory that do not overlap, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    /// Reachable objects, with what they own outside their slots and have touched.
    pub objects: u64,
    /// The same of garbage.
    pub garbage: u64,
    /// Free slots.
    pub free_slots: u64,
    /// What malloc has given out, and no object admits to.
    pub malloc_in_use: Option<u64>,
    /// What malloc has taken back, and not returned to the kernel.
    pub malloc_free: Option<u64>,
    /// Code and other mapped files.
    pub files: u64,
    /// Stacks, the JIT's code, and all of an allocator that we can't read.
    pub other: u64,
}

/// So many objects or slots, of this size in all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Amount {
    pub objects: u64,
    pub bytes: u64,
}

impl Amount {
    /// Counts one more object.
    pub fn add(&mut self, bytes: u64) {
        self.objects += 1;
        self.bytes += bytes;
    }
}

/// What glibc's malloc holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Malloc {
    /// `uordblks + hblkhd` of `mallinfo2`.
    pub in_use_bytes: u64,
    /// Its `fordblks`.
    pub free_bytes: u64,
    /// The part of that which takes memory.
    pub free_resident_bytes: u64,
    /// How many arenas it has.
    pub arenas: u64,
}

/// The reachable objects of one class.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct ClassTotal {
    pub name: String,
    pub objects: u64,
    pub bytes: u64,
}

/// One object, or the small objects of one class that have the same holder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// The steps from a constant, a global or a thread. A group has its holder's path or, if it has
    /// no single holder, that of a typical member.
    pub path: Vec<String>,
    /// Its class.
    pub class: String,
    /// The objects that would be freed with it, itself among them.
    pub objects: u64,
    /// Their sizes.
    pub retained_bytes: u64,
    /// How many members it has, if it is a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<u64>,
    /// Another path to it, if it has no single holder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_path: Option<Vec<String>>,
    /// The start of its contents, or of a member's, if values were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<String>,
    /// What it holds, the largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Holder>,
}

impl Holder {
    /// An object has a place of its own in the tree if it has one part in so many of the heap...
    pub const PARTS_OF_HEAP: u64 = 2000;
    /// ...and one part in so many of its holder.
    pub const PARTS_OF_HOLDER: u64 = 50;

    /// The size below which an object is summed with others in a heap of this size.
    pub fn smallest(heap_bytes: u64) -> u64 {
        (heap_bytes / Self::PARTS_OF_HEAP).max(16 << 10)
    }

    /// Whether its last step is an index or a key that is no Symbol.
    fn is_element(&self) -> bool {
        self.path.last().is_some_and(|step| step.starts_with('[') && !step.starts_with("[:"))
    }

    /// Whether it holds its like by the same step again, as a link of a list does.
    fn is_link(&self) -> bool {
        self.holds.first().is_some_and(|next| {
            next.class == self.class
                && next.path.len() > self.path.len()
                && next.path.last() == self.path.last()
                && !self.is_element()
        })
    }

    /// Itself with only the largest group that it holds, which says what it mostly consists of.
    pub fn summary(&self) -> Self {
        let alone = |holder: &Self| Self { holds: Vec::new(), ..holder.clone() };
        let group = self.holds.iter().find(|held| held.members.is_some());
        Self { holds: group.map(alone).into_iter().collect(), ..alone(self) }
    }
}

/// The holders that explain a weight, such as size or growth, the heaviest first.
pub fn heaviest<'a>(holders: &'a [Holder], weight: &dyn Fn(&Holder) -> u64) -> Vec<&'a Holder> {
    let (mut found, mut pending) = (Vec::new(), Vec::from_iter(holders));
    while let Some(holder) = pending.pop() {
        let share = |held: &Holder| weight(held) as f64 / weight(holder) as f64;
        let named = || holder.holds.iter().filter(|held| held.members.is_none() && !held.is_link());
        if weight(holder) > 0 && !named().any(|held| share(held) >= WRAPPED) {
            found.push(holder);
        }
        pending.extend(named().filter(|held| !held.is_element() || share(held) >= LARGE_ELEMENT));
    }
    found.sort_by_key(|holder| (std::cmp::Reverse(weight(holder)), &holder.path));
    found
}
