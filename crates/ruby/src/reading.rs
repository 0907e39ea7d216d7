//! From a snapshot to a braided stack: gather the frames, braid them, and name the result.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use stackbraid_native::{Callee, Code, MachineFrame, Place, Walker};
use stackbraid_profile::{Quality, Stack};
use stackbraid_snapshot::{Address, Snapshot};

use crate::braid::{self, Control, Evidence, Facts, Part, Stacks};
use crate::control::{self, ControlFrame, FrameKind};
use crate::engine::Engine;
use crate::layout::ec;
use crate::names::{Heap, Named, Names};
use crate::rendering;
use crate::tags::Tags;
use crate::x86_64::{self, Jit};

const MAX_JIT_RETURNS: usize = 50_000;

/// Reads the stacks of one process.
#[derive(Clone)]
pub struct StackReader {
    pub engine: Engine,
    pub tags: Tags,
    names: Names,
    is_zjit: Cell<bool>,
    /// Whether each `jit_return` that has been seen leads back to the interpreter.
    jit_exits: RefCell<FxHashMap<Address, bool>>,
    /// The return addresses in JIT code that have been seen to follow a call of a C method's function.
    jit_calls: RefCell<FxHashSet<(Address, Address)>>,
}

/// One snapshot's frames, root first.
pub struct Frames<'a> {
    pub reader: &'a StackReader,
    pub code: &'a Code,
    pub machine: Vec<MachineFrame>,
    pub controls: Vec<ControlFrame>,
    pub named: Vec<Named>,
}

impl StackReader {
    pub fn new(engine: Engine, tags: Tags) -> Self {
        Self {
            engine,
            tags,
            names: Names::default(),
            is_zjit: Cell::new(false),
            jit_exits: RefCell::default(),
            jit_calls: RefCell::default(),
        }
    }

    pub fn is_zjit(&self) -> bool {
        self.is_zjit.get()
    }

    /// Puts the stack in `stack`. Returns its quality and whether any code was new, or `None` if
    /// the context has no stack.
    pub fn read(
        &mut self,
        heap: Heap<'_>,
        code: &Code,
        snapshot: &Snapshot,
        context: Address,
        stack: &mut Stack,
    ) -> Option<(Quality, bool)> {
        let (layout, memory) = (heap.objects.layout, &snapshot.memory);
        let mut controls = Vec::with_capacity(256);
        let has_control_root = control::read(layout, memory, context, &mut controls)?;
        let mut tags = Vec::new();
        let has_root_tag = self.tags.read(code, &self.engine.library, memory, context, &mut tags);
        if controls.is_empty() && tags.is_empty() {
            // No Ruby code runs, or the VM has been freed and the context with it.
            return None;
        }

        let anchors: Vec<_> = tags.iter().map(|tag| tag.anchor).collect();
        let jit = Jit {
            library: &self.engine.library,
            may_be_zjit: layout.has_zjit,
            is_zjit: &self.is_zjit,
        };
        let mut machine = Vec::with_capacity(256);
        Walker { code, stack: memory, anchors: &anchors, generated: Some(&jit) }
            .walk(snapshot.registers, &mut machine);

        let mut quality = Quality::Exact;
        if machine.last().is_some_and(|leaf| matches!(leaf.place, Place::Generated)) {
            // JIT code is calling or returning, and the frame on top is not the one that runs.
            let is_filling = match layout.jit_publishes_frames_early {
                true => x86_64::is_filling_frame(code.memory(), snapshot.registers.pc()),
                false => Some(false),
            };
            if is_filling.is_none() {
                quality = Quality::Transitional;
            }
            let is_off = |top: &mut ControlFrame| {
                x86_64::jit_control_frame(&snapshot.registers)
                    == Some(top.address + layout.frame_size)
                    || is_filling != Some(false)
            };
            let leaf = memory.pointer(context + ec::CFP);
            controls.pop_if(|top| Some(top.address) == leaf && is_off(top));
        }
        let mut named = Vec::with_capacity(controls.len());
        let met_new_code = self.names.name(heap, memory, &controls, &mut named);
        if has_control_root && named.pop_if(|top| matches!(top, Named::Torn)).is_some() {
            controls.pop();
            quality = Quality::Transitional;
        }

        tags.retain(|tag| self.engine.is_exec_tag(code, tag.anchor.pc));
        let mut parts: Vec<Part> = machine.iter().map(|frame| self.engine.part(frame)).collect();
        for (part, frame) in parts.iter_mut().zip(&machine) {
            if let Part::Exec { is_tagged } = part {
                // A frame that ends in a gap has no known extent, but is the last before it.
                let holds = |tag: Address| {
                    frame.span.contains(&tag) || frame.span.is_empty() && frame.span.start <= tag
                };
                *is_tagged = tags.pop_if(|tag| holds(tag.address)).is_some();
            }
        }
        let kinds: Vec<Control> = controls.iter().map(control_part).collect();
        let frames = Frames { reader: self, code, machine, controls, named };
        let has_machine_root = has_root_tag && tags.is_empty();
        let stacks = Stacks {
            machine: &parts,
            controls: &kinds,
            has_machine_root,
            has_control_root,
            facts: &frames,
        };
        let mut strands = Vec::with_capacity(parts.len() + kinds.len());
        quality = quality.max(braid::braid(&stacks, &mut strands));
        Some((quality.max(rendering::render(&frames, &strands, stack)), met_new_code))
    }
}

fn control_part(frame: &ControlFrame) -> Control {
    match frame.kind {
        FrameKind::Ruby { is_entry } => Control::Ruby { is_entry },
        FrameKind::C => Control::C,
        FrameKind::Unreadable => Control::Ruby { is_entry: false },
    }
}

impl Frames<'_> {
    fn jit_calls(&self, caller: &MachineFrame, function: Address) -> bool {
        let Some(call) = caller.returns_to.map(|returns_to| (returns_to, function)) else {
            return false;
        };
        let mut known = self.reader.jit_calls.borrow_mut();
        if known.len() > MAX_JIT_RETURNS {
            known.clear();
        }
        known.contains(&call)
            || caller.callee(self.code) == Some(Callee::Known(function)) && known.insert(call)
    }
}

impl Facts for Frames<'_> {
    fn evidence(&self, machine: usize, control: usize) -> Option<Evidence> {
        (self.controls[control].kind == FrameKind::C).then_some(())?;
        let (caller, method) = (&self.machine[machine], self.named[control].c_method());
        if matches!(caller.place, Place::Generated) {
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
                        && next
                            .hidden_since(self.code, method.function)
                            .is_none_or(|hidden| hidden.has_path)
            });
        Some(if is_its_function { Evidence::ThisCall } else { Evidence::SomeCall })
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
            if self.reader.engine.can_start_exec(self.code, &self.machine[index]) {
                return false;
            }
            let caller = &self.machine[index - 1];
            if caller.callee(self.code) == Some(Callee::Indirect)
                || matches!(self.reader.engine.part(caller), Part::Core | Part::Jit)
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
                .any(|frame| self.reader.engine.can_start_exec(self.code, frame))
    }

    fn enters_jit(&self, control: usize) -> bool {
        let Some(jit_return) = self.controls[control].jit_return.non_null() else { return false };
        let mut known = self.reader.jit_exits.borrow_mut();
        if known.len() > MAX_JIT_RETURNS {
            known.clear();
        }
        *known
            .entry(jit_return)
            .or_insert_with(|| x86_64::is_jit_exit(self.code.memory(), jit_return))
    }

    fn jit_has_frame_for_each(&self) -> bool {
        self.reader.is_zjit()
    }
}
