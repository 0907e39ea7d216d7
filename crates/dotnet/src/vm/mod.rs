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
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_process::Root;
use stackbraid_snapshot::{Address, Memory};

use self::assembly::Assembly;
pub use self::body::{Body, Found, SourceMap};
pub use self::callee::Callee;
pub use self::layout::Layout;
pub use self::method::{Method, Owner};
use self::method_bodies::Summary;
pub use self::pages::Pages;
pub use self::references::IlCall;
use self::sections::Section;
use crate::format::Reader;

/// Past this many bodies or methods, all that is known of code is read afresh.
const MAX_KNOWN: usize = 50_000;

/// What is remembered of a process from one sample to the next.
#[derive(Default)]
pub struct Known {
    /// The directory of assemblies that have no file of their own.
    home: PathBuf,
    /// Counts samples, so that what may change is checked once in each.
    sample: Cell<u64>,
    sections: RefCell<Vec<Section>>,
    assemblies: RefCell<FxHashMap<Address, Option<Rc<Assembly>>>>,
    bodies: RefCell<BTreeMap<Address, Rc<Body>>>,
    summaries: RefCell<FxHashMap<Method, Summary>>,
    /// What the user has not yet been told.
    pub warnings: RefCell<Vec<String>>,
}

impl Known {
    pub fn new(home: PathBuf) -> Self {
        Self { home, ..Self::default() }
    }

    pub fn begin_sample(&mut self) {
        *self.sample.get_mut() += 1;
        if self.bodies.get_mut().len().max(self.summaries.get_mut().len()) > MAX_KNOWN {
            self.bodies.get_mut().clear();
            self.summaries.get_mut().clear();
            self.assemblies
                .get_mut()
                .retain(|_, known| known.as_ref().is_some_and(|known| known.is_permanent()));
        }
    }
}

/// A running CoreCLR.
#[derive(Clone, Copy)]
pub struct Vm<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
    pub known: &'a Known,
    /// Where its PDBs are looked for.
    pub root: &'a Root,
}

impl Vm<'_> {
    /// A pointer that is not null.
    fn pointer(self, at: Address) -> Option<Address> {
        self.memory.pointer(at)?.non_null()
    }

    /// An unsigned number of up to four bytes.
    fn number(self, at: Address, size: usize) -> Option<u32> {
        let mut bytes = [0; 4];
        self.memory.read(at, &mut bytes[..size])?;
        Reader(&bytes).u32()
    }

    /// As many bytes as can be read, up to `limit`.
    pub fn up_to(self, at: Address, limit: usize) -> Vec<u8> {
        let mut bytes = vec![0; limit];
        let length = self.memory.read_some(at, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    fn warn(self, warning: String) {
        self.known.warnings.borrow_mut().push(warning);
    }
}
