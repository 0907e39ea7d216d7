//! The handle through which a process is read, and what is remembered between samples.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use rustc_hash::FxHashMap;
use stackbraid_cache::Cache;
use stackbraid_process::Root;
use stackbraid_snapshot::{Address, Memory};

use super::Layout;
use crate::format::Reader;
use crate::model::{Assembly, Body, Method, Section, Summary, Witness};

/// What is remembered of a process from one sample to the next.
pub struct VmState {
    /// The directory of assemblies that have no file of their own.
    pub(super) home: PathBuf,
    /// Counts samples, so that what may change is checked once in each.
    pub(super) sample: Cell<u64>,
    pub(super) sections: RefCell<Vec<Section>>,
    /// Methods are equal only if they share an `Assembly`, so one in use must be found again.
    pub(super) assemblies: RefCell<FxHashMap<Address, Weak<Assembly>>>,
    pub(super) recent_assemblies: Cache<Address, Option<Rc<Assembly>>>,
    /// By the start of their code.
    pub(super) bodies: Cache<Address, Rc<Body>>,
    pub(super) summaries: Cache<Method, Rc<Summary>>,
    /// What the user has not yet been told.
    pub warnings: RefCell<Vec<String>>,
}

impl VmState {
    pub fn new(home: PathBuf) -> Self {
        Self {
            home,
            sample: Cell::new(0),
            sections: RefCell::default(),
            assemblies: RefCell::default(),
            recent_assemblies: Cache::new(".NET metadata", |assembly| {
                assembly.as_ref().map_or(0, |assembly| assembly.metadata.weight())
            }),
            bodies: Cache::new(".NET code", |body| body.weight()),
            summaries: Cache::new(".NET IL", |summary| summary.weight()),
            warnings: RefCell::default(),
        }
    }

    pub fn begin_sample(&mut self) {
        *self.sample.get_mut() += 1;
    }
}

/// A running CoreCLR.
#[derive(Clone, Copy)]
pub struct Vm<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
    pub state: &'a VmState,
    /// Where its PDBs are looked for.
    pub root: &'a Root,
}

impl Vm<'_> {
    /// A pointer that is not null.
    pub(super) fn pointer(self, at: Address) -> Option<Address> {
        self.memory.non_null(at)
    }

    /// An unsigned number of up to four bytes.
    pub(super) fn number(self, at: Address, size: usize) -> Option<u32> {
        let mut bytes = [0; 4];
        self.memory.read(at, &mut bytes[..size])?;
        Reader(&bytes).u32()
    }

    pub(super) fn holds(self, witness: &Witness) -> bool {
        witness.holds(self.memory, self.state.sample.get())
    }

    pub(super) fn warn(self, warning: String) {
        self.state.warnings.borrow_mut().push(warning);
    }
}
