//! The one rule by which an address gets a name: what is read must be the object that was there
//! when the sample was taken.
//!
//! That holds for bytes which were copied with the sample. It holds for bytes read later, and for
//! what an earlier sample showed, only if no collection in between can have freed or moved the object.

use std::rc::Rc;

use stackbraid_snapshot::{Address, Frozen, Overlay};

use super::class::Class;
use super::error::NamingError;
use super::iseq::{Body, Identity, Iseq};
use super::known::{Known, ObjectCache};
use super::lines::Lines;
use super::method_entry::{Definition, MethodEntry};
use crate::gc::{Lifetime, Moment};
use crate::layout::method;
use crate::layout::values::CLASS;
use crate::object::{ClassName, Heap, Slot, imemo, types};

/// How deeply blocks, handlers and evals may nest.
pub const MAX_NESTING: usize = 200;

/// Finds out what the addresses in one sample stood for.
pub struct Lookup<'a> {
    known: &'a Known,
    pub heap: Heap<'a>,
    pub frozen: &'a Frozen,
    pub sampled: Moment,
    /// What is being read is old, or an old object keeps it alive.
    is_in_old: bool,
    depth: usize,
    /// Live memory was needed, or code was new. The name of an ID is always read live, so such a
    /// process must be read soon, before it ends.
    pub met_new_code: bool,
    /// An object was neither known nor copied, and it was too late to read it.
    pub has_missed: bool,
    /// Something was found that may not hold after a minor collection.
    pub has_met_young: bool,
}

impl<'a> Lookup<'a> {
    pub fn new(known: &'a Known, heap: Heap<'a>, frozen: &'a Frozen, sampled: Moment) -> Self {
        let (is_in_old, depth, met_new_code, has_missed, has_met_young) = Default::default();
        Self {
            known,
            heap,
            frozen,
            sampled,
            is_in_old,
            depth,
            met_new_code,
            has_missed,
            has_met_young,
        }
    }

    pub fn now(&self) -> Option<Moment> {
        self.heap.now()
    }

    /// What `read` finds, if that is how things were at the sample.
    pub fn proven<T>(
        &mut self,
        read: impl FnOnce(&mut Self, Heap<'_>) -> Result<T, NamingError>,
    ) -> Result<T, NamingError> {
        let memory = Overlay::new(self.frozen, Some(self.heap.objects.memory));
        let value = read(self, self.heap.with_objects(&memory));
        if memory.has_missed() {
            self.met_new_code = true;
            let lifetime = Lifetime::new(self.sampled, self.is_in_old);
            if !self.now().is_some_and(|now| lifetime.spans(now)) {
                return Err(NamingError::TooLate);
            }
        }
        value
    }

    /// What `read` finds in the sample's copy alone, for contents that change.
    pub fn copied<T>(
        &self,
        read: impl FnOnce(Heap<'_>) -> Result<T, NamingError>,
    ) -> Result<T, NamingError> {
        let memory = Overlay::new(self.frozen, None);
        let value = read(self.heap.with_objects(&memory));
        if memory.has_missed() { Err(NamingError::NotCopied) } else { value }
    }

    /// The object that was at an address, from `cache` or else decoded.
    pub fn find<T: 'static>(
        &mut self,
        cache: &ObjectCache<T>,
        address: Address,
        decode: impl FnOnce(&mut Self, Heap<'_>, &Slot) -> Result<T, NamingError>,
    ) -> Result<Rc<T>, NamingError> {
        let sampled = self.sampled;
        let still_there = |(lifetime, value): &mut (Lifetime, Rc<T>)| {
            lifetime.spans(sampled).then(|| (lifetime.is_old(), Rc::clone(value)))
        };
        if let Some((is_old, known)) = cache.with(&address, still_there).flatten() {
            self.has_met_young |= !is_old;
            return Ok(known);
        }
        if self.depth >= MAX_NESTING {
            return Err(NamingError::NestedTooDeeply);
        }
        let layout = self.heap.objects.layout;
        let is_old = |flags| layout.is_old(flags);
        let (copied_flags, was_in_old) = (self.frozen.word(address), self.is_in_old);
        self.is_in_old |= copied_flags.is_some_and(is_old);
        self.depth += 1;
        let found = self.proven(|lookup, heap| {
            let slot = heap.objects.slot(address).ok_or(NamingError::Unreadable(address))?;
            Ok((
                Lifetime::new(sampled, is_old(slot.flags())),
                Rc::new(decode(lookup, heap, &slot)?),
            ))
        });
        (self.is_in_old, self.depth) = (was_in_old, self.depth - 1);
        self.has_missed |= copied_flags.is_none() && matches!(found, Err(NamingError::TooLate));
        let (lifetime, value) = found?;
        self.has_met_young |= !lifetime.is_old();
        cache.insert(address, (lifetime, Rc::clone(&value)));
        Ok(value)
    }

    /// Takes in an object that came with the sample, since later samples will leave it out.
    pub fn learn(&mut self, address: Address) {
        let Some(slot) = self.frozen.slice(address, crate::object::SLOT_SIZE as u64) else {
            return;
        };
        let Some(slot) = Slot::from_bytes(slot) else { return };
        tracing::trace!("{address} came with the sample, with flags {:#x}", slot.flags());
        if self.heap.objects.layout.is_old(slot.flags()) {
            self.known.promote(address, self.sampled);
        }
        // A failure is reported if a frame needs the object.
        match slot.imemo_type() {
            Some(imemo::ISEQ) => drop(self.iseq(address)),
            Some(_) => drop(self.method_entry(address)),
            None => drop(self.class(address)),
        }
    }

    pub fn iseq(&mut self, address: Address) -> Result<Rc<Iseq>, NamingError> {
        self.find(&self.known.iseqs, address, |lookup, heap, slot| {
            if slot.imemo_type() != Some(imemo::ISEQ) {
                return Err(NamingError::WrongType(address));
            }
            let (objects, unreadable) = (heap.objects, NamingError::Unreadable(address));
            let body = Body::read(objects, slot).ok_or(unreadable)?;
            let enclosing = body.enclosing(objects).map(|outer| lookup.iseq(outer)).transpose()?;
            let enclosing = enclosing.as_ref().map(|iseq| &iseq.identity);
            let identity = Identity::read(objects, address, &body, enclosing).ok_or(unreadable)?;
            // The lines of a very long iseq are not copied. Its name is worth having without them.
            let lines = lookup.proven(|_, heap| body.lines(heap.objects).ok_or(unreadable));
            let lines = lines.unwrap_or_else(|_| Lines::default());
            let iseq = Iseq::read(objects, &body, identity, lines).ok_or(unreadable)?;
            let earlier = lookup.known.iseqs.get(&address);
            lookup.met_new_code |= !earlier.is_some_and(|(_, earlier)| iseq.take_over(&earlier));
            Ok(iseq)
        })
    }

    pub fn method_entry(&mut self, address: Address) -> Result<Rc<MethodEntry>, NamingError> {
        self.find(&self.known.method_entries, address, |lookup, heap, slot| {
            let field = |offset| Address(slot.word(offset));
            match slot.imemo_type().ok_or(NamingError::WrongType(address))? {
                imemo::MENT => {
                    let definition =
                        Definition::read(heap, slot).ok_or(NamingError::Unreadable(address))?;
                    Ok(MethodEntry::Method(lookup.class(field(method::OWNER))?, definition))
                }
                imemo::SVAR => {
                    let displaced = field(method::SVAR_DISPLACED).non_null();
                    Ok(MethodEntry::Svar(displaced.map(|at| lookup.method_entry(at)).transpose()?))
                }
                _ => Ok(MethodEntry::Cref),
            }
        })
    }

    /// A class or module. Any other object, which a singleton class may belong to, has no name.
    pub fn class(&mut self, address: Address) -> Result<Rc<Class>, NamingError> {
        self.find(&self.known.classes, address, |lookup, heap, slot| match slot.ruby_type() {
            types::NONE | types::MOVED => Err(NamingError::WrongType(address)),
            types::ICLASS => Ok(Class::Included(lookup.class(Address(slot.word(CLASS)))?)),
            types::CLASS | types::MODULE => Ok(
                match heap.class_name(address, slot).ok_or(NamingError::Unreadable(address))? {
                    ClassName::Path(path) => Class::named(&path),
                    ClassName::Anonymous => {
                        let is_old = heap.objects.layout.is_old(slot.flags());
                        let earlier =
                            if is_old { lookup.known.classes.get(&address) } else { None };
                        Class::anonymous(address, earlier.as_ref().map(|(_, class)| &**class))
                    }
                    ClassName::SingletonOf(object) => Class::Singleton(lookup.class(object)?),
                },
            ),
            _ => Ok(Class::Nameless),
        })
    }

    /// The `Foo#` or `Foo.` that Ruby 3.4 puts before a method's name; empty if it has none.
    pub fn prefix(&self, class: &Class) -> Rc<str> {
        class.prefix(|address| {
            let slot = self.heap.objects.slot(address)?;
            let ClassName::Path(path) = self.heap.class_name(address, &slot)? else { return None };
            let (lifetime, _) = self.known.classes.get(&address)?;
            (lifetime.spans(self.sampled) && lifetime.spans(self.now()?)).then_some(path)
        })
    }

    /// An object's `klass`, or the object itself if it is a class or a module.
    pub fn class_or_own(&mut self, object: Address) -> Result<Address, NamingError> {
        let unreadable = NamingError::Unreadable(object);
        let slot = self.proven(|_, heap| heap.objects.slot(object).ok_or(unreadable))?;
        let is_class = matches!(slot.ruby_type(), types::CLASS | types::MODULE);
        Ok(if is_class { object } else { Address(slot.word(CLASS)) })
    }

    /// The path of an object's class, or its own if it is a class.
    pub fn class_path_of(&mut self, object: Address) -> Result<Option<String>, NamingError> {
        let unreadable = NamingError::Unreadable(object);
        let class = self.class_or_own(object)?;
        let mut class = self.class(class)?;
        if let Class::Singleton(_) = *class {
            let real = self.proven(|_, heap| heap.objects.class_of(object).or(Err(unreadable)))?;
            class = self.class(real)?;
        }
        Ok(self.prefix(&class).strip_suffix('#').map(str::to_owned))
    }

    /// Whether an iseq of the sample is sure to be there now too.
    pub fn is_iseq_there(&self, address: Address, now: Moment) -> bool {
        let spans = |lifetime: Lifetime| lifetime.spans(self.sampled) && lifetime.spans(now);
        self.known.iseqs.get(&address).is_some_and(|(lifetime, _)| spans(lifetime))
    }
}
