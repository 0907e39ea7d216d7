//! The runtime's structures in one process, and what has been read of them.

mod assembly;
mod body;
mod callee;
mod jitted;
mod layout;
mod lines;
mod method;
mod method_bodies;
mod pages;
mod precompiled;
mod ready_to_run;
mod references;
mod sections;
mod witness;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_cache::Cache;
use stackbraid_process::Root;
use stackbraid_snapshot::{Address, Memory};

use self::assembly::Assembly;
pub use self::body::{Body, Found, SourceMap};
pub use self::callee::Callee;
pub use self::layout::Layout;
pub use self::method::{Method, MethodDesc};
use self::method_bodies::Summary;
pub use self::pages::Pages;
pub use self::references::IlCall;
use self::sections::Section;
use crate::format::Reader;

/// What is remembered of a process from one sample to the next.
pub struct VmState {
    /// The directory of assemblies that have no file of their own.
    home: PathBuf,
    /// Counts samples, so that what may change is checked once in each.
    sample: Cell<u64>,
    sections: RefCell<Vec<Section>>,
    /// No cache: methods are equal only if they share an `Assembly`, so one in use must stay.
    assemblies: RefCell<FxHashMap<Address, Option<Rc<Assembly>>>>,
    /// By the start of their code.
    bodies: Cache<Address, Rc<Body>>,
    summaries: Cache<Method, Rc<Summary>>,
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
    fn pointer(self, at: Address) -> Option<Address> {
        self.memory.non_null(at)
    }

    /// An unsigned number of up to four bytes.
    fn number(self, at: Address, size: usize) -> Option<u32> {
        let mut bytes = [0; 4];
        self.memory.read(at, &mut bytes[..size])?;
        Reader(&bytes).u32()
    }

    fn warn(self, warning: String) {
        self.state.warnings.borrow_mut().push(warning);
    }
}
