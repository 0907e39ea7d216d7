use stackbraid_snapshot::{Address, Memory};

use super::slot::Objects;
use super::symbols::Symbols;
use super::value::Symbol;
use crate::gc::{Collector, Moment};

/// A running VM's objects, with the roots that reading them starts from.
#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub objects: Objects<'a>,
    /// Where the names of IDs and the shapes are read. Those never change, so no sample copies them.
    pub tables: Objects<'a>,
    pub symbols: &'a Symbols,
    pub vm: Address,
    /// The list of shapes, in a Ruby that has them.
    pub shapes: Option<Address>,
    pub collector: Option<Collector>,
}

impl<'a> Heap<'a> {
    /// The same VM, read from a copy of its memory.
    pub fn with_memory(self, memory: &'a dyn Memory) -> Self {
        Self { tables: Objects { memory, ..self.tables }, ..self.with_objects(memory) }
    }

    /// The same VM, with only its objects read from other memory.
    pub fn with_objects(self, memory: &'a dyn Memory) -> Self {
        Self { objects: Objects { memory, ..self.objects }, ..self }
    }

    /// This instant, if the collector can be read.
    pub fn now(self) -> Option<Moment> {
        Some(self.collector?.live(self.objects.memory)?.moment())
    }

    pub fn id_name(self, id: u64) -> Option<String> {
        self.symbols.name(self.tables, id)
    }

    pub fn symbol_name(self, symbol: Symbol) -> Option<String> {
        match symbol {
            Symbol::Static(id) => self.id_name(id),
            Symbol::Dynamic { name } => self.objects.string(name),
        }
    }
}
