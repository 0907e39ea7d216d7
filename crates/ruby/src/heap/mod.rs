//! All of a Ruby's objects and references, from a copy of its process.

mod classes;
mod decode;
mod pages;
mod reserved;
mod roots;
mod steps;
mod walkers;

use std::ops::Range;

use rustc_hash::FxHashMap;
use stackbraid_runtime::Unsupported;
use stackbraid_runtime::object_space::{
    Class, ClassId, Measured, ObjectSpace, RootKind, Slot as SlotId, Step, Totals, Unfollowed,
};
use stackbraid_snapshot::{Address, PAGE_SIZE, Registers, WORD};
use stackbraid_unwind::{Code, Object};

use self::classes::{Classes, module_name};
use self::decode::Decoder;
use self::pages::{Pages, Placed};
use self::steps::Steps;
use self::walkers::Walkers;
use crate::locals::{Inspect, Limits};
use crate::object::{Heap, Value, types};
use crate::threads::ThreadList;

/// `T_NONE`, `T_ZOMBIE` and `T_MOVED`.
const NO_OBJECT: [u64; 3] = [0, 0x1d, 0x1e];
/// An extension may say any size.
const LARGEST_OBJECT: u64 = 1 << 36;
/// The walkers check so many of the first objects of each type that are read by hand, and then one in so many.
const CHECKED: u32 = 1024;
/// A larger object takes them too long for that.
const LARGEST_CHECKED: u64 = 4096;
const SAMPLE: Limits = Limits { depth: 3, bytes: 100 };

pub struct RubyHeap<'a> {
    heap: Heap<'a>,
    pages: Pages<'a>,
    walkers: Walkers<'a>,
    decoder: Decoder,
    /// For each type, how many objects were read by hand; `None` once the walkers have disagreed.
    decoded: [Option<u32>; 32],
    classes: Classes,
    roots: Vec<(RootKind, SlotId)>,
    root_names: FxHashMap<SlotId, Option<String>>,
    unfollowed: Unfollowed,
    /// In a damaged heap, any number of objects may claim the same large contents.
    values_left: u64,
    untouched_bytes: u64,
}

impl<'a> RubyHeap<'a> {
    pub fn new(
        heap: Heap<'a>,
        code: &'a Code,
        library: &'a Object,
        resident: &[Range<Address>],
        registers: &[Registers],
    ) -> Result<Self, Unsupported> {
        let failure = |reason: &dyn std::fmt::Display| Unsupported::Heap(reason.to_string());
        let pages = Pages::find(heap.objects, resident);
        let threads = ThreadList { objects: heap.objects, vm: heap.vm }.all();
        let main = threads.first().ok_or_else(|| failure(&"it has no main thread"))?;
        let mut walkers = Walkers::new(code, library, main.carrier.thread_pointer());
        // The walkers refuse to run during a collection, in which a core file may have been dumped.
        if let Some(collector) = heap.collector
            && let Some(flags) = heap.objects.memory.word(collector.flags)
        {
            let _ = walkers
                .interpreter
                .poke(collector.flags, &[flags as u8 & !collector.bits.during_gc]);
        }
        let found =
            roots::find(heap, library, &mut walkers, &threads, registers).map_err(|error| {
                failure(&format_args!("the walker of its roots failed, as {error}"))
            })?;
        let (mut roots, mut root_names) = (Vec::new(), FxHashMap::default());
        for root in found {
            if let Some(slot) =
                pages.slot_at(root.object).filter(|&slot| is_object(pages.get(slot)))
            {
                roots.push((root.kind, slot));
                root_names.entry(slot).or_insert(root.name);
            }
        }
        if roots.is_empty() {
            return Err(failure(&"the collector's pages were not found"));
        }
        let (decoder, classes, unfollowed) = Default::default();
        let decoded = [Some(0); _];
        let values_left = resident.iter().map(|range| range.end.above(range.start)).sum();
        Ok(Self {
            heap,
            pages,
            walkers,
            decoder,
            decoded,
            classes,
            roots,
            root_names,
            unfollowed,
            values_left,
            untouched_bytes: 0,
        })
    }

    /// Reads an object by hand, if that is possible and agrees with the walkers.
    fn decode(&mut self, object: Placed, references: &mut Vec<SlotId>) -> Option<u64> {
        let ruby_type = object.slot.ruby_type() as usize;
        let count = self.decoded[ruby_type]?;
        let (start, mut is_whole) = (references.len(), true);
        let (pages, layout) = (&self.pages, self.heap.objects.layout);
        let mut found = |value: Address| {
            self.values_left = self.values_left.saturating_sub(1);
            if value.0.is_multiple_of(WORD) && Value::immediate(layout, value).is_none() {
                match pages.slot_at(value) {
                    Some(slot) => references.push(slot),
                    None => is_whole = false,
                }
            }
        };
        let size = self.decoder.decode(self.heap, &mut self.walkers, object, &mut found);
        let size = size.filter(|_| is_whole)?;
        self.decoded[ruby_type] = Some(count + 1);
        if size <= LARGEST_CHECKED && (count < CHECKED || count.is_multiple_of(CHECKED)) {
            let (mut ours, mut theirs) = (references[start..].to_vec(), Vec::new());
            let their_size = self.interpret(object, &mut theirs);
            for slots in [&mut ours, &mut theirs] {
                slots.sort_unstable();
                slots.dedup();
            }
            if (size, &ours) != (their_size, &theirs) {
                tracing::debug!("{} is of a type that we misread: {ruby_type}", object.address);
                self.decoded[ruby_type] = None;
                return None;
            }
        }
        Some(size)
    }

    fn interpret(&mut self, object: Placed, references: &mut Vec<SlotId>) -> u64 {
        let mut found = Vec::new();
        if let Err(error) = self.walkers.references(object.address, &mut found) {
            let class = self.classes.of(self.heap.objects, &mut self.walkers, object);
            let reason =
                format!("marking a {} failed, as {error}", self.classes.all[class as usize].name);
            tracing::debug!("{}: {reason}", object.address);
            self.unfollowed.count += 1;
            self.unfollowed.first_reason.get_or_insert(reason);
        }
        self.values_left = self.values_left.saturating_sub(found.len() as u64);
        for address in found {
            match self.pages.slot_at(address) {
                Some(slot) => references.push(slot),
                None => self.unfollowed.count += 1,
            }
        }
        self.walkers.size(object.address).unwrap_or(object.size)
    }
}

fn is_object(placed: Placed) -> bool {
    !NO_OBJECT.contains(&placed.slot.ruby_type())
}

impl ObjectSpace for RubyHeap<'_> {
    fn slot_count(&self) -> u32 {
        self.pages.slot_count()
    }

    fn totals(&self) -> Totals {
        Totals {
            in_slots: self.pages.bytes_in_slots(),
            in_empty_pages: self.pages.empty_bytes,
            untouched: self.untouched_bytes,
        }
    }

    fn address(&self, slot: SlotId) -> Address {
        self.pages.get(slot).address
    }

    fn roots(&self) -> Vec<(RootKind, SlotId)> {
        self.roots.clone()
    }

    fn visit(&mut self, slot: SlotId, references: &mut Vec<SlotId>) -> Option<(ClassId, u64)> {
        let (object, start) = (self.pages.get(slot), references.len());
        if !is_object(object) || self.values_left == 0 {
            self.unfollowed.count += 1;
            return None;
        }
        let size = self.decode(object, references).unwrap_or_else(|| {
            references.truncate(start);
            self.interpret(object, references)
        });
        let size = size.min(LARGEST_OBJECT);
        let untouched = reserved::untouched_bytes(self.heap, object, size);
        self.untouched_bytes += untouched;
        self.values_left = self.values_left.saturating_sub(untouched / PAGE_SIZE);
        Some((self.classes.of(self.heap.objects, &mut self.walkers, object), size))
    }

    fn measure(&mut self, slot: SlotId) -> Measured {
        let object = self.pages.get(slot);
        let object_bytes = is_object(object).then(|| {
            let is_trusted = self.decoded[object.slot.ruby_type() as usize].is_some();
            let decoded = if is_trusted && self.values_left > 0 {
                self.decoder.decode(self.heap, &mut self.walkers, object, &mut |_| {
                    self.values_left = self.values_left.saturating_sub(1)
                })
            } else {
                None
            };
            // Garbage may point at what has been swept already.
            let size = decoded.or_else(|| self.walkers.size(object.address).ok());
            size.filter(|&size| size < LARGEST_OBJECT).unwrap_or(object.size)
        });
        Measured { slot_bytes: object.size, object_bytes }
    }

    fn classes(&self) -> &[Class] {
        &self.classes.all
    }

    fn unfollowed(&self) -> Unfollowed {
        self.unfollowed.clone()
    }

    fn name_root(&mut self, slot: SlotId) -> String {
        let (name, address) = (self.root_names.get(&slot).cloned().flatten(), self.address(slot));
        name.or_else(|| module_name(self.heap.objects, &mut self.walkers, address))
            .unwrap_or_else(|| "#<Module>".into())
    }

    fn name_references(&mut self, from: SlotId, to: &[SlotId], values: bool) -> Vec<Option<Step>> {
        let wanted = to.iter().map(|&slot| (self.address(slot), None)).collect();
        let (mut steps, from) = (Steps { heap: self.heap, values, wanted }, self.address(from));
        steps.name_from(&mut self.walkers, from);
        to.iter().map(|&slot| steps.wanted.remove(&self.address(slot)).flatten()).collect()
    }

    fn sample(&mut self, slot: SlotId) -> Option<String> {
        let object = self.pages.get(slot);
        let has_contents = [types::STRING, types::ARRAY, types::HASH, types::STRUCT, types::OBJECT];
        has_contents
            .contains(&object.slot.ruby_type())
            .then(|| Inspect::new(self.heap, None).text(object.address, SAMPLE))
    }
}
