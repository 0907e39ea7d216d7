//! Naming control frames. This is the one part of a sample that reads live objects, so a name that
//! can't be shown to belong to the sample is withheld.

mod cache;
mod call_site;
mod error;
mod iseq;
mod lines;
mod method_entry;
mod tail_calls;

use std::rc::Rc;

use stackbraid_profile::{GcPhase, Stack};
use stackbraid_snapshot::plan::PARENT_TAG;
use stackbraid_snapshot::{Address, Frozen, WORD};

use self::cache::{MajorGcWatch, ObjectCache, predates};
pub use self::error::NamingError;
use self::iseq::{Body, Identity};
pub use self::iseq::{FrameKey, Iseq};
pub use self::method_entry::{CMethod, MethodEntry};
use crate::gc::Epoch;
use crate::object::{Heap, Slot, imemo};
use crate::stack::control::{ControlFrame, FrameKind, LOCAL_FLAG};

/// How deeply blocks, handlers and evals may nest.
const MAX_NESTING: usize = 200;
/// Roughly what a method entry takes, with its name and its frame.
const METHOD_ENTRY_WEIGHT: usize = 256;

/// What a control frame runs.
pub enum Named {
    Ruby {
        iseq: Rc<Iseq>,
        prefix: Option<Rc<str>>,
        /// The id by which it was called, if it is a method.
        called_as: Option<u64>,
        /// The methods that have left the stack on the way to it.
        tail_callers: Stack,
    },
    C(Rc<CMethod>),
    Lost(NamingError),
}

impl Named {
    /// Whether its words contradict one another, as in a frame that is half written.
    pub fn is_torn(&self) -> bool {
        matches!(self, Self::Lost(NamingError::NoFlags | NamingError::OtherMethod))
    }

    pub fn c_method(&self) -> Option<&CMethod> {
        match self {
            Self::C(method) => Some(method),
            _ => None,
        }
    }
}

/// The names that have been read from one process.
#[derive(Clone)]
pub struct Names {
    iseqs: ObjectCache<Iseq>,
    /// An iseq of a file has had both the slot and the bytecode's place of an earlier one.
    has_seen_address_reuse: bool,
    method_entries: ObjectCache<MethodEntry>,
    major_gc: MajorGcWatch,
    /// Stands in for the epoch where the collector can't be read: nothing is trusted twice.
    samples: u64,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            iseqs: ObjectCache::new("iseqs", |entry| entry.value.weight()),
            has_seen_address_reuse: false,
            method_entries: ObjectCache::new("method entries", |_| METHOD_ENTRY_WEIGHT),
            major_gc: MajorGcWatch::default(),
            samples: 0,
        }
    }
}

impl Names {
    /// Names `frames` into `named`, and says whether any code was new.
    pub fn name(
        &mut self,
        heap: Heap<'_>,
        frozen: &Frozen,
        frames: &[ControlFrame],
        named: &mut Vec<Named>,
    ) -> bool {
        self.samples += 1;
        let unknown = Epoch { collections: self.samples * 100, is_done_compacting: true };
        let live = || {
            heap.collector.map_or(Some(unknown), |collector| {
                Some(collector.live(heap.objects.memory)?.epoch())
            })
        };
        let sampled = match heap.collector.and_then(|collector| collector.frozen(frozen)) {
            Some(state) if state.flags.phase() != Some(GcPhase::Marking) => state.epoch(),
            Some(state) => live().map_or(state.epoch(), |now| now.min(state.last_safe_epoch())),
            None => live().unwrap_or_default(),
        };

        for is_last_try in [false, true] {
            let mut lookup = Lookup {
                names: self,
                heap,
                frozen,
                sampled,
                live: &live,
                now: None,
                no_major_since: None,
                read: Vec::new(),
                met_new: false,
            };
            named.clear();
            named.extend(
                frames
                    .iter()
                    .zip(1..)
                    .map(|(frame, depth)| lookup.frame(frame, depth == frames.len())),
            );
            lookup.add_tail_callers(frames, named);
            let Lookup { now, read, met_new, .. } = lookup;
            // If a collection came while we read, what we read may be newer than we took it for.
            if read.is_empty() || live().is_none_or(|after| Some(Some(after)) == now) {
                return met_new;
            }
            for address in read {
                self.iseqs.remove(address);
                self.method_entries.remove(address);
            }
            if is_last_try {
                named.fill_with(|| Named::Lost(NamingError::GcInterfered));
            }
        }
        true
    }
}

/// The naming of one sample.
struct Lookup<'a> {
    names: &'a mut Names,
    heap: Heap<'a>,
    frozen: &'a Frozen,
    sampled: Epoch,
    live: &'a dyn Fn() -> Option<Epoch>,
    /// The live epoch, once it has been needed.
    now: Option<Option<Epoch>>,
    /// The epoch since which no major GC has run, likewise.
    no_major_since: Option<Option<Epoch>>,
    /// The objects that were read.
    read: Vec<Address>,
    met_new: bool,
}

impl Lookup<'_> {
    fn now(&mut self) -> Option<Epoch> {
        *self.now.get_or_insert_with(self.live)
    }

    /// What a cache knows to have been at this address when the sample was taken.
    fn known<T: 'static>(
        &mut self,
        address: Address,
        parts: impl Fn(&mut Names) -> (&ObjectCache<T>, &mut MajorGcWatch),
    ) -> Option<Rc<T>> {
        let ((cache, major_gc), heap) = (parts(self.names), self.heap);
        let word = |at| heap.objects.memory.word(at);
        let read_major_gc =
            || major_gc.since(word(heap.major_count?)?, || word(heap.collector?.count));
        cache.get(address, self.sampled).or_else(|| {
            let since = || *self.no_major_since.get_or_insert_with(read_major_gc);
            cache.get_old(address, self.sampled, heap.objects.layout, since)
        })
    }

    fn frame(&mut self, frame: &ControlFrame, is_top: bool) -> Named {
        match frame.kind {
            FrameKind::Unreadable => Named::Lost(NamingError::NoFlags),
            FrameKind::C => match self.method_entry(frame.me_cref).as_deref() {
                Some(MethodEntry::Cfunc(method)) => Named::C(Rc::clone(method)),
                _ => Named::Lost(NamingError::CfuncFreed(frame.me_cref)),
            },
            FrameKind::Ruby { .. } => self.ruby_frame(frame, is_top).unwrap_or_else(Named::Lost),
        }
    }

    fn ruby_frame(&mut self, frame: &ControlFrame, is_top: bool) -> Result<Named, NamingError> {
        let iseq = self.iseq(frame.iseq, 0)?;
        let Some(body) = iseq.identity.method_body else {
            return Ok(Named::Ruby {
                iseq,
                prefix: None,
                called_as: None,
                tail_callers: Stack::new(),
            });
        };
        let mut called_as = None;
        let prefix = match self.method_of(frame.ep, body).as_deref() {
            Some(MethodEntry::Iseq { prefix, body: found, called_as: id, .. })
                if *found == body =>
            {
                called_as = iseq.identity.is_method().then_some(*id);
                Rc::clone(prefix)
            }
            Some(MethodEntry::Bmethod { prefix }) => Rc::clone(prefix),
            Some(MethodEntry::Iseq { .. } | MethodEntry::Cfunc(_)) if is_top => {
                return Err(NamingError::OtherMethod);
            }
            // An environment or an svar dies soon after its frame, so use the iseq's last class.
            _ => iseq.last_prefix.borrow().clone().ok_or(NamingError::ClassUnknown)?,
        };
        iseq.last_prefix.replace(Some(Rc::clone(&prefix)));
        Ok(Named::Ruby { iseq, prefix: Some(prefix), called_as, tail_callers: Stack::new() })
    }

    /// The first method entry in a chain of environments, which should be that of the method with `body`.
    fn method_of(&mut self, mut ep: Address, body: Address) -> Option<Rc<MethodEntry>> {
        let (frozen, memory) = (self.frozen, self.heap.objects.memory);
        let word = |at| frozen.word(at).or_else(|| memory.word(at));
        for _ in 0..MAX_NESTING {
            let entry =
                Address(word(ep - 2 * WORD)?).non_null().and_then(|entry| self.method_entry(entry));
            if let Some(&MethodEntry::Svar(displaced)) = entry.as_deref() {
                // The svar may have been freed and its slot used by another method's.
                let entry = self.method_entry(displaced)?;
                return match *entry {
                    MethodEntry::Iseq { body: found, .. } if found == body => Some(entry),
                    _ => None,
                };
            }
            if entry.as_deref().is_some_and(|entry| *entry != MethodEntry::Cref)
                || word(ep)? & LOCAL_FLAG != 0
            {
                return entry;
            }
            ep = Address(word(ep - WORD)? & !PARENT_TAG);
        }
        None
    }

    /// A method entry needs no proof of its age, since the iseq or the call that it names is checked.
    fn method_entry(&mut self, address: Address) -> Option<Rc<MethodEntry>> {
        if let Some(known) =
            self.known(address, |names| (&names.method_entries, &mut names.major_gc))
        {
            return Some(known);
        }
        let (now, slot) = (self.now()?, self.heap.objects.slot(address)?);
        let method_entries = &self.names.method_entries;
        let entry = match method_entries.unchanged(address, &slot, self.heap.objects.layout, now) {
            Some(entry) => entry,
            None => match (MethodEntry::read(self.heap, &slot)?, method_entries.last(address)) {
                (fresh, Some(last)) if *last == fresh => last,
                (fresh, _) => Rc::new(fresh),
            },
        };
        method_entries.put(address, slot, &entry, self.sampled, now);
        self.read.push(address);
        Some(entry)
    }

    fn iseq(&mut self, address: Address, depth: usize) -> Result<Rc<Iseq>, NamingError> {
        if let Some(known) = self.known(address, |names| (&names.iseqs, &mut names.major_gc)) {
            return Ok(known);
        }
        if depth >= MAX_NESTING {
            return Err(NamingError::NestedTooDeeply);
        }
        let objects = self.heap.objects;
        let now = self.now().ok_or(NamingError::GcUnreadable)?;
        let slot = objects.slot(address).filter(|slot| slot.imemo_type() == Some(imemo::ISEQ));
        let slot = slot.ok_or(NamingError::IseqFreed(address))?;
        let iseq = match self.names.iseqs.unchanged(address, &slot, objects.layout, now) {
            Some(iseq) => iseq,
            None => self.read_iseq(address, &slot, depth)?,
        };
        // A young iseq has no proof of its age. To be mistaken for an earlier one, it must have got
        // both its slot and the place of its bytecode, which the frame's pc is checked against. That
        // takes evals or reloading in a loop, so it is ruled out for files until it has been seen.
        let is_trusted = iseq.identity.is_loaded && !self.names.has_seen_address_reuse;
        let from = if is_trusted || predates(objects.layout, &slot, self.sampled, now) {
            self.sampled
        } else {
            now
        };
        self.names.iseqs.put(address, slot, &iseq, from, now);
        self.read.push(address);
        self.names.iseqs.get(address, self.sampled).ok_or(NamingError::IseqTooYoung(address))
    }

    fn read_iseq(
        &mut self,
        address: Address,
        slot: &Slot,
        depth: usize,
    ) -> Result<Rc<Iseq>, NamingError> {
        let objects = self.heap.objects;
        let unreadable = NamingError::IseqUnreadable(address);
        let body = Body::read(objects, slot).ok_or(unreadable)?;
        let enclosing = match body.enclosing(objects) {
            Some(enclosing) => Some(self.current_iseq(enclosing, depth + 1)?),
            None => None,
        };
        let identity =
            Identity::read(objects, &body, enclosing.as_ref().map(|iseq| &iseq.identity))
                .ok_or(unreadable)?;
        if let Some(last) = self.names.iseqs.last(address).filter(|last| last.identity == identity)
        {
            return Ok(last);
        }
        let is_reused = |last: Rc<Iseq>| identity.is_loaded && last.identity.overlaps(&identity);
        self.names.has_seen_address_reuse |= self.names.iseqs.last(address).is_some_and(is_reused);
        let iseq = Iseq::read(objects, &body, identity).ok_or(unreadable)?;
        self.met_new = true;
        Ok(Rc::new(iseq))
    }

    /// The iseq that is at this address now, whatever was there when the sample was taken.
    fn current_iseq(&mut self, address: Address, depth: usize) -> Result<Rc<Iseq>, NamingError> {
        let now = self.now().ok_or(NamingError::GcUnreadable)?;
        // Read the major GC count again: one may have run since it was cached.
        self.no_major_since = None;
        let sampled = std::mem::replace(&mut self.sampled, now);
        let iseq = self.iseq(address, depth);
        self.sampled = sampled;
        iseq
    }
}
