//! The code of one process.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use stackbraid_arch::abi::strip_signature;
use stackbraid_arch::kernel::STORE_END_AFTER_TRAP;
use stackbraid_arch::{LONGEST_CALL_SEQUENCE, Libc, Target};
use stackbraid_cache::Cache;
use stackbraid_process::{Mapping, Root};
use stackbraid_snapshot::{Address, Memory, Registers};

use crate::{Callee, Location, Object, TailCalls};

/// What an executable range holds.
#[derive(Clone)]
enum Contents {
    Object(Object),
    /// A file that could not be read.
    Unknown(Rc<str>),
    /// Code that the process made itself.
    Generated,
}

/// A process's executable mappings, and what has been worked out about the addresses in them.
pub struct Code {
    /// Where the paths in the process's memory lead. A fork does not inherit its parent's rights.
    pub root: Root,
    memory: Rc<dyn Memory>,
    /// Sorted and disjoint.
    regions: Vec<(Range<Address>, Contents)>,
    locations: Cache<Address, Rc<Location>>,
    /// By the function that was called, and the address that was reached.
    pub(crate) tail_calls: Cache<(Address, Address), Rc<TailCalls>>,
    met_unmapped: Cell<bool>,
    generation: u64,
    /// The runtime maps code from files of its own format.
    runtime_maps_files: bool,
}

impl Code {
    /// An empty address space.
    pub fn new(memory: Rc<dyn Memory>) -> Self {
        Self {
            root: Root::default(),
            memory,
            regions: Vec::new(),
            locations: Cache::new("locations", |_| size_of::<Location>()),
            tail_calls: Cache::new("native tail calls", |calls| calls.weight()),
            met_unmapped: Cell::new(false),
            generation: 0,
            runtime_maps_files: false,
        }
    }

    /// The address space of a fork.
    pub fn forked(&self, memory: Rc<dyn Memory>) -> Self {
        Self {
            regions: self.regions.clone(),
            locations: self.locations.clone(),
            tail_calls: self.tail_calls.clone(),
            generation: self.generation,
            runtime_maps_files: self.runtime_maps_files,
            ..Self::new(memory)
        }
    }

    /// The process's memory.
    pub fn memory(&self) -> &dyn Memory {
        &*self.memory
    }

    /// Adds an executable mapping, in place of whatever was there. `object` is `None` if it has no
    /// file, or none that we can read.
    pub fn map(&mut self, mapping: &Mapping, object: Option<Object>) {
        let contents = match object {
            Some(object) => Contents::Object(object),
            None if mapping.has_file() => Contents::Unknown(
                mapping.path.file_name().unwrap_or_default().to_string_lossy().into(),
            ),
            None => Contents::Generated,
        };
        let Range { start, end } = mapping.range;
        let first = self.regions.partition_point(|(range, _)| range.end <= start);
        let last = self.regions.partition_point(|(range, _)| range.start < end).max(first);
        let old = &self.regions[first..last];
        let same = |other: &Contents| match (other, &contents) {
            (Contents::Object(a), Contents::Object(b)) => a.is(b),
            (Contents::Generated, Contents::Generated) => true,
            _ => false,
        };
        if !old.iter().all(|(_, other)| same(other)) {
            self.locations.clear();
            self.tail_calls.clear();
            self.generation += 1;
        }
        let before = old.first().map(|(range, contents)| (range.start..start, contents.clone()));
        let after = old.last().map(|(range, contents)| (end..range.end, contents.clone()));
        let parts = [before, Some((start..end, contents)), after];
        self.regions.splice(
            first..last,
            parts.into_iter().flatten().filter(|(range, _)| !range.is_empty()),
        );
    }

    /// From now on, code in a file that is no ELF file counts as generated.
    pub fn leave_other_files_to_runtime(&mut self) {
        self.runtime_maps_files = true;
    }

    /// Changes whenever other code takes an address that some had.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The objects that are loaded.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.regions.iter().filter_map(|(_, contents)| match contents {
            Contents::Object(object) => Some(object),
            _ => None,
        })
    }

    /// The C library whose loader started it.
    pub fn libc(&self) -> &'static Libc {
        match self.objects().any(|object| object.binary.is_musl()) {
            true => &Libc::MUSL,
            false => &Libc::GLIBC,
        }
    }

    /// The ranges of code that the process made itself.
    pub fn generated(&self) -> impl Iterator<Item = &Range<Address>> {
        self.regions
            .iter()
            .filter(|(_, contents)| matches!(contents, Contents::Generated))
            .map(|(range, _)| range)
    }

    fn contents_at(&self, address: Address) -> Option<&Contents> {
        let (range, contents) =
            self.regions.get(self.regions.partition_point(|(range, _)| range.end <= address))?;
        range.contains(&address).then_some(contents)
    }

    /// Whether this address lies in any executable mapping.
    pub fn is_code(&self, address: Address) -> bool {
        self.contents_at(address).is_some()
    }

    /// The address that a return address on a stack stands for. It may have been signed.
    #[inline]
    pub fn unsigned(&self, word: Address) -> Address {
        strip_signature(word, self.regions.last().map_or(word, |(range, _)| range.end - 1))
    }

    /// The object whose code holds this address.
    pub fn object_at(&self, address: Address) -> Option<&Object> {
        match self.contents_at(address)? {
            Contents::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The start of the function that holds this address.
    pub fn function_at(&self, address: Address) -> Option<Address> {
        let object = self.object_at(address)?;
        Some(object.base + object.binary.function_at(address.above(object.base))?)
    }

    /// Whether a frame has lain outside all known mappings since this was last asked.
    pub fn take_met_unmapped(&self) -> bool {
        self.met_unmapped.take()
    }

    /// What is known of the code at this address; `None` unless a file holds it.
    pub fn location(&self, address: Address) -> Option<Rc<Location>> {
        if let Some(location) = self.locations.get(&address) {
            return Some(location);
        }
        let location = Rc::new(match self.contents_at(address) {
            Some(Contents::Object(object)) => Location::in_object(address, object.clone()),
            Some(Contents::Unknown(_)) if self.runtime_maps_files => return None,
            Some(Contents::Unknown(name)) => Location::in_unknown_file(address, name),
            Some(Contents::Generated) => return None,
            None => {
                self.met_unmapped.set(true);
                return None;
            }
        });
        self.locations.insert(address, Rc::clone(&location));
        Some(location)
    }

    /// Where the call that returns to this address leads; `None` if no call does.
    pub fn callee(&self, return_address: Address) -> Option<Callee> {
        if !self.is_code(return_address - 1) {
            return None;
        }
        match self.location(return_address - 1) {
            Some(location) => self.callee_at(&location),
            None => self.decode_call(return_address),
        }
    }

    /// Where the call that ends at this location leads; `None` if no call does.
    pub fn callee_at(&self, location: &Location) -> Option<Callee> {
        *location.callee.get_or_init(|| self.decode_call(location.address + 1))
    }

    /// The word at `at` after the write that a watchpoint has reported, if it was `before`.
    pub fn replay_write(&self, registers: &Registers, at: Address, before: u64) -> Option<u64> {
        self.location(registers.pc() + STORE_END_AFTER_TRAP - 1)?
            .store()?
            .replay(registers, at, before)
    }

    pub(crate) fn decode_call(&self, return_address: Address) -> Option<Callee> {
        let object = self.object_at(return_address - 1);
        let base = object.map_or(Address::NULL, |object| object.base);
        let end = return_address.above(base);
        let target = match object.and_then(|object| object.binary.outline_at(end - 1)) {
            Some(outline) => outline.call_returning_to(end)?,
            None => {
                let code = self
                    .memory
                    .bytes(return_address - LONGEST_CALL_SEQUENCE, LONGEST_CALL_SEQUENCE)?;
                stackbraid_arch::call_ending(&code, end)?
            }
        };
        Some(self.resolve(base, target))
    }

    /// Where a call or jump in the code loaded at `base` ends up, past any PLT stub.
    pub fn resolve(&self, base: Address, target: Target) -> Callee {
        let through = |object: &Object, slot: u64| {
            // Only the loader's slots keep their value; any other is a variable.
            let name = object.binary.slot_name(slot)?;
            // A slot that is not yet bound leads back into the PLT.
            let is_bound =
                |to: &Address| object.binary.elf.plt_entry(to.above(object.base)).is_none();
            let by_name = || {
                [object]
                    .into_iter()
                    .chain(self.objects())
                    .find_map(|exporter| exporter.export(&name))
            };
            self.memory.pointer(object.base + slot).filter(is_bound).or_else(by_name)
        };
        let mut address = match target {
            Target::Direct(to) => Some(base + to),
            Target::Slot(slot) => self
                .objects()
                .find(|object| object.base == base)
                .and_then(|object| through(object, slot)),
            Target::Indirect => None,
        };
        // A program's own stub may stand for a function, and lead to another stub.
        for _ in 0..3 {
            let Some(to) = address else { break };
            let stub = self
                .object_at(to)
                .filter(|object| object.binary.elf.plt_entry(to.above(object.base)).is_some());
            let Some(object) = stub else { return Callee::Known(to) };
            address = object
                .binary
                .stub_slot(to.above(object.base))
                .and_then(|slot| through(object, slot));
        }
        Callee::Indirect
    }
}
