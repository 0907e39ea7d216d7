//! One snapshot's frames, and what the braid asks about their machine code and bytecode.

use std::cell::Cell;
use std::ops::Range;

use stackbraid_cache::Cache;
use stackbraid_snapshot::Address;
use stackbraid_unwind::{Callee, Code, MachineFrame, Place};

use super::braid::{Evidence, Facts, Part};
use super::control::{ControlFrame, FrameKind};
use super::vm_functions::VmFunctions;
use crate::arch;
use crate::names::Named;

/// What has been learnt about a process's JIT code.
#[derive(Clone)]
pub struct JitFacts {
    pub is_zjit: Cell<bool>,
    /// Whether each `jit_return` that has been seen leads back to the interpreter.
    exits: Cache<Address, bool>,
    /// The return addresses in JIT code that have been seen to follow a call of a C method's function.
    calls: Cache<(Address, Address), ()>,
}

impl Default for JitFacts {
    fn default() -> Self {
        let (exits, calls) = (Cache::new("JIT exits", |_| 0), Cache::new("JIT calls", |_| 0));
        Self { is_zjit: Cell::new(false), exits, calls }
    }
}

/// One snapshot's frames, root first.
pub struct Frames<'a> {
    pub vm_functions: &'a VmFunctions,
    pub jit: &'a JitFacts,
    pub code: &'a Code,
    pub machine: Vec<MachineFrame>,
    pub controls: Vec<ControlFrame>,
    pub named: Vec<Named>,
}

impl Frames<'_> {
    fn jit_calls(&self, caller: &MachineFrame, function: Address) -> bool {
        let Some(call) = caller.returns_to.map(|returns_to| (returns_to, function)) else {
            return false;
        };
        if self.jit.calls.get(&call).is_some() {
            return true;
        }
        let calls_it = caller.callee(self.code) == Some(Callee::Known(function));
        if calls_it {
            self.jit.calls.insert(call, ());
        }
        calls_it
    }
}

impl Facts for Frames<'_> {
    fn evidence(&self, machine: usize, control: usize) -> Option<Evidence> {
        if self.controls[control].kind != FrameKind::C {
            return None;
        }
        let (caller, method) = (&self.machine[machine], self.named[control].c_method());
        if matches!(caller.place, Place::Generated { .. }) {
            // JIT code also calls the VM's helpers, so only the method's own function counts.
            let (function, next) =
                (method?.function, self.machine.get(machine + 1).and_then(MachineFrame::function));
            return (next == Some(function) || self.jit_calls(caller, function))
                .then_some(Evidence::ThisCall);
        }
        if caller.callee(self.code) != Some(Callee::Indirect) {
            return Some(Evidence::Nearby);
        }
        let is_its_function = method
            .zip(self.machine.get(machine + 1).and_then(MachineFrame::location))
            .is_some_and(|(method, next)| {
                next.function == Some(method.invoker)
                    || next.function.is_some()
                        && self
                            .code
                            .tail_calls(method.function, next)
                            .is_none_or(|hidden| hidden.has_path)
            });
        Some(if is_its_function { Evidence::ThisCall } else { Evidence::SomeCall })
    }

    fn is_gap(&self, machine: usize) -> bool {
        matches!(self.machine[machine].place, Place::Gap(_))
    }

    fn is_invoker(&self, machine: usize, control: usize) -> bool {
        let frame = &self.machine[machine];
        self.named[control]
            .c_method()
            .is_some_and(|method| frame.function() == Some(method.invoker))
            && !matches!(frame.callee(self.code), Some(Callee::Known(_)))
    }

    /// Bytecode calls through a call cache's pointer. C code goes through a function that could
    /// start a `vm_exec` instead, and that reaches this one by direct calls.
    fn is_called_by_bytecode(&self, machine: usize) -> bool {
        for index in (1..=machine).rev() {
            if self.vm_functions.can_start_exec(self.code, &self.machine[index]) {
                return false;
            }
            let caller = &self.machine[index - 1];
            if caller.callee(self.code) == Some(Callee::Indirect)
                || matches!(self.vm_functions.part(caller), Part::Core | Part::Jit)
            {
                return true;
            }
        }
        false
    }

    fn is_about_to_start(&self, control: usize, machines: Range<usize>) -> bool {
        matches!(&self.named[control], Named::Ruby { iseq, .. } if *iseq.identity.code.start() == self.controls[control].pc)
            && self.machine[machines]
                .iter()
                .any(|frame| self.vm_functions.can_start_exec(self.code, frame))
    }

    fn enters_jit(&self, control: usize) -> bool {
        let Some(jit_return) = self.controls[control].jit_return.non_null() else { return false };
        self.jit
            .exits
            .get_or_insert_with(jit_return, || arch::is_jit_exit(self.code.memory(), jit_return))
    }

    fn jit_has_frame_for_each(&self) -> bool {
        self.jit.is_zjit.get()
    }
}
