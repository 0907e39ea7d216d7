//! Recognising the VM's own machine frames by what their code does, so that no symbol is needed.

use std::cell::RefCell;

use stackbraid_arch::{Outline, Target};
use stackbraid_cache::Cache;
use stackbraid_profile::Frame;
use stackbraid_snapshot::Address;
use stackbraid_unwind::{Callee, Code, MachineFrame, Object, Place};

use super::braid::Part;
use super::control::is_c_frame_flags;

/// What one of the library's functions does.
#[derive(Clone, Copy)]
struct Function {
    calls_core: bool,
    pushes_c_frames: bool,
    /// Worked out only when it is asked for.
    calls_exec: Option<bool>,
}

#[derive(Clone)]
pub struct VmFunctions {
    pub library: Object,
    /// `vm_exec_core`
    core: Address,
    /// `vm_exec`, of which an optimiser may have made copies.
    execs: RefCell<Vec<Address>>,
    functions: Cache<Address, Function>,
}

fn targets(outline: &Outline) -> impl Iterator<Item = Target> {
    outline.calls.iter().map(|call| call.target).chain(outline.jumps.iter().map(|jump| jump.target))
}

impl VmFunctions {
    pub fn new(library: Object, core: Address) -> Self {
        let functions = Cache::new("VM functions", |_| 0);
        Self { library, core, execs: RefCell::default(), functions }
    }

    fn any_outline(&self, function: Address, test: impl Fn(&Outline) -> bool) -> bool {
        self.library
            .binary
            .outlines_of(function.above(self.library.base))
            .any(|outline| test(&outline))
    }

    fn function(&self, start: Address) -> Function {
        self.functions.get_or_insert_with(start, || {
            let core = Target::Direct(self.core.above(self.library.base));
            Function {
                calls_core: self
                    .any_outline(start, |outline| targets(outline).any(|target| target == core)),
                pushes_c_frames: self.any_outline(start, |outline| {
                    outline.constants.iter().copied().any(is_c_frame_flags)
                }),
                calls_exec: None,
            }
        })
    }

    /// Whether a tag that resumes at this address was pushed by `vm_exec`.
    pub fn is_exec_tag(&self, code: &Code, resumes_at: Address) -> bool {
        let Some(function) = code.location(resumes_at).and_then(|location| location.function)
        else {
            return false;
        };
        let is_exec = self.function(function).calls_core;
        if is_exec && !self.execs.borrow().contains(&function) {
            self.execs.borrow_mut().push(function);
        }
        is_exec
    }

    /// Whether a finished frame is one of `vm_exec_core`.
    pub fn is_core(&self, frame: &Frame) -> bool {
        let (binary, core) = (&self.library.binary, self.core.above(self.library.base));
        frame.code.as_ref().is_some_and(|at| {
            at.module == binary.module && binary.function_at(at.offset) == Some(core)
        })
    }

    fn own_function(&self, frame: &MachineFrame) -> Option<Address> {
        frame.location().filter(|location| location.is_in(&self.library))?.function
    }

    /// A frame's part in the braid. No `vm_exec` is marked as tagged yet.
    pub fn part(&self, frame: &MachineFrame) -> Part {
        match (&frame.place, self.own_function(frame)) {
            (Place::Generated { .. }, _) => Part::Jit,
            (_, Some(function)) if function == self.core => Part::Core,
            (_, Some(function)) if self.execs.borrow().contains(&function) => {
                Part::Exec { is_tagged: false }
            }
            (_, Some(function)) if self.function(function).pushes_c_frames => Part::CallsC,
            _ => Part::Other,
        }
    }

    /// Whether a frame's function can start a `vm_exec`, as those do that call Ruby from C.
    pub fn can_start_exec(&self, code: &Code, frame: &MachineFrame) -> bool {
        let execs = self.execs.borrow();
        if execs.is_empty() {
            return false;
        }
        let Some(start) = self.own_function(frame) else {
            return false;
        };
        let function = self.function(start);
        function.calls_exec.unwrap_or_else(|| {
            let is_exec = |target| matches!(code.resolve(self.library.base, target), Callee::Known(to) if execs.contains(&to));
            let calls_exec = self.any_outline(start, |outline| targets(outline).any(is_exec));
            self.functions.insert(start, Function { calls_exec: Some(calls_exec), ..function });
            calls_exec
        })
    }
}
