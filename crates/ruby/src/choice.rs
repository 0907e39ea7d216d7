//! Which layout a Ruby is read with: its table, or the one that its DWARF gives. Either is used only
//! as far as it passes the checks.

use std::sync::{Mutex, PoisonError};

use stackbraid_snapshot::Address;
use stackbraid_unwind::{Code, Object};

use crate::gc::Collector;
use crate::layout::tables::{self, Fit};
use crate::layout::{Fault, Feature, Layout, Version};
use crate::object::{Heap, Objects, Symbols};
use crate::threads::ThreadList;
use crate::{accessors, checks, dwarf, vm};

/// No machine has so many Rubies, but a process can make up any number.
const MAX_LAYOUTS: usize = 1024;

/// A VM that has passed the checks of its stacks.
#[derive(Clone)]
pub struct CheckedVm {
    /// With the faults that the other checks have found.
    pub layout: &'static Layout,
    pub vm: Address,
    /// The start of `vm_exec_core`.
    pub interpreter: Address,
    pub symbols: Symbols,
    pub shapes: Option<Address>,
}

/// Why no layout can be tried.
pub enum NoLayout {
    TooOld,
    NoDwarf,
    Unusable(Fault),
}

/// Keeps one copy of each layout for good, since all that is read refers to its layout.
fn intern(layout: Layout) -> Result<&'static Layout, Fault> {
    static ALL: Mutex<Vec<&Layout>> = Mutex::new(Vec::new());
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = all.iter().find(|&&known| *known == layout) {
        return Ok(known);
    }
    if all.len() >= MAX_LAYOUTS {
        return Err(Fault("room for one more layout"));
    }
    let new = Box::leak(Box::new(layout));
    all.push(new);
    Ok(new)
}

fn usable(layout: Layout) -> Result<&'static Layout, Fault> {
    layout.faults.of(Feature::Stacks).map_or_else(|| intern(layout), Err)
}

/// The layout to begin with, before there is a VM to check it against. DWARF is slow to read, so
/// a release that has a table begins with that.
pub fn first(library: &Object, version: Version) -> Result<&'static Layout, NoLayout> {
    let (table, fit) = tables::nearest(version).ok_or(NoLayout::TooOld)?;
    let described = if fit == Fit::Release { None } else { dwarf::layout(&library.binary, table) };
    match described {
        Some(layout) => usable(layout).map_err(NoLayout::Unusable),
        None if fit == Fit::EarlierSeries => Err(NoLayout::NoDwarf),
        None => Ok(table),
    }
}

/// Fails with the name of what is not there, or not yet.
pub fn find(code: &Code, library: &Object, version: Version) -> Result<CheckedVm, Fault> {
    let (table, fit) = tables::nearest(version).ok_or(Fault("its layout"))?;
    // One of the last classes that Ruby defines. Before that, the checks have too little to go by.
    let has_started =
        || library.export("rb_cComplex").and_then(|at| code.memory().non_null(at)).is_some();
    if !has_started() {
        return Err(Fault("its core classes"));
    }
    let by_dwarf = || {
        let layout = dwarf::layout(&library.binary, table)?;
        tracing::debug!("the layout of Ruby {version} is read from its DWARF");
        Some(check(code, library, layout))
    };
    if fit != Fit::Release {
        return by_dwarf().unwrap_or_else(|| by_table(code, library, table));
    }
    match by_table(code, library, table) {
        Ok(found) if faults(&found) == 0 => Ok(found),
        // It may be patched, or built with unusual options. Or it has just exited.
        failed if has_started() => by_dwarf().unwrap_or(failed),
        failed => failed,
    }
}

fn faults(found: &CheckedVm) -> usize {
    found.layout.faults.switched_off().count()
}

/// With the variant of a table that has the fewest faults.
fn by_table(code: &Code, library: &Object, table: &Layout) -> Result<CheckedVm, Fault> {
    let badness = |result: &Result<CheckedVm, Fault>| result.as_ref().map_or(usize::MAX, faults);
    let mut results = Vec::new();
    for variant in tables::variants(table) {
        match check(code, library, variant) {
            flawless if badness(&flawless) == 0 => return flawless,
            result => results.push(result),
        }
    }
    results.into_iter().min_by_key(badness).unwrap_or(Err(Fault("its layout")))
}

pub fn check(code: &Code, library: &Object, layout: Layout) -> Result<CheckedVm, Fault> {
    let pthread_size = accessors::pthread_size(code).ok_or(Fault("its threads' pointers"))?;
    let layout = Layout { pthread_size, ..layout };
    let objects = Objects { memory: code.memory(), layout: usable(layout)? };
    let vm = vm::find(objects, library).ok_or(Fault("its VM"))?;
    let interpreter = ThreadList { objects, vm }
        .contexts()
        .find_map(|context| vm::find_interpreter_loop(objects, code, library, context))
        .ok_or(Fault("its interpreter"))?;
    let symbols = Symbols::find(objects, library).ok_or(Fault("its symbol table"))?;
    let shapes = vm::find_shapes(objects, library);
    let heap = Heap { objects, tables: objects, symbols: &symbols, vm, shapes, collector: None };
    let layout = usable(Layout { faults: checks::run(heap, code, library), ..layout })?;
    Ok(CheckedVm { layout, vm, interpreter, symbols, shapes })
}

impl CheckedVm {
    pub fn heap<'a>(&'a self, code: &'a Code, collector: Option<Collector>) -> Heap<'a> {
        let Self { layout, vm, shapes, .. } = *self;
        let objects = Objects { memory: code.memory(), layout };
        Heap { objects, tables: objects, symbols: &self.symbols, vm, shapes, collector }
    }
}
