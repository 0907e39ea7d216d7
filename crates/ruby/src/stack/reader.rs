//! From a snapshot to a braided stack: gather the frames, braid them, and name the result.

use stackbraid_cache::Cache;
use stackbraid_profile::{Kind, Quality, Stack};
use stackbraid_runtime::{Reading, Serving};
use stackbraid_snapshot::{Address, Snapshot};
use stackbraid_unwind::{Anchor, Code, Place, Walker};

use super::braid::{self, Control, Part, Stacks};
use super::control::{self, ControlFrame, FrameKind};
use super::frames::{Frames, JitFacts};
use super::render::render;
use super::reuse::LastStack;
use super::tags::TagReader;
use super::vm_functions::VmFunctions;
use super::zjit;
use crate::arch::{self, Jit};
use crate::layout::{Feature, Layout, ec};
use crate::names::{Named, Names};
use crate::object::Heap;
use crate::requests::Requests;

/// Reads the stacks of one process.
#[derive(Clone)]
pub struct StackReader {
    pub vm_functions: VmFunctions,
    pub tags: TagReader,
    pub names: Names,
    pub requests: Requests,
    /// The last stack of each context.
    last_stacks: Cache<Address, LastStack>,
    jit: JitFacts,
}

/// The part of a snapshot that has to be read: all of it, or what follows a cut.
struct Rest<'a> {
    context: Address,
    controls: Vec<ControlFrame>,
    anchors: Vec<Anchor>,
    /// The tags of its `vm_exec`s, root first.
    execs: &'a [Address],
    is_after_cut: bool,
    has_control_root: bool,
    has_root_tag: bool,
}

struct ReadRest {
    quality: Quality,
    met_new_code: bool,
    /// All its gaps lie rootward of its first `vm_exec`, and none is for a name.
    lacks_only_root: bool,
}

impl StackReader {
    pub fn new(layout: &Layout, vm_functions: VmFunctions, tags: TagReader) -> Self {
        Self {
            vm_functions,
            tags,
            names: Names::default(),
            requests: Requests::new(layout),
            last_stacks: Cache::new("last Ruby stacks", LastStack::weight),
            jit: JitFacts::default(),
        }
    }

    /// Puts the stack in `stack`. Returns what that alone shows, or `None` if the context has no stack.
    pub fn read(
        &mut self,
        heap: Heap<'_>,
        code: &Code,
        snapshot: &Snapshot,
        context: Address,
        stack: &mut Stack,
    ) -> Option<Reading> {
        let memory = &snapshot.memory;
        let has_learnt = self.names.learn(heap, snapshot);
        let mut controls = Vec::with_capacity(256);
        let has_root = control::read(heap.objects.layout, memory, context, &mut controls)?;
        zjit::resolve(heap.objects, memory, context, &mut controls);
        let (quality, met_new_code) =
            self.braid(heap, code, snapshot, (context, &controls, has_root), stack)?;
        let mut serving = Serving::Unknown;
        if has_root && heap.objects.layout.has(Feature::Values) {
            let has_jit = stack.iter().rev().any(|frame| frame.kind == Kind::Jit);
            let mut lookup = self.names.lookup(heap, memory);
            serving = match self.requests.read(
                &mut lookup,
                (context, snapshot.has_late_objects),
                &controls,
                has_jit,
            ) {
                // The frame that it began at may be the one that has no name.
                Serving::Nothing(_) if quality == Quality::Partial => Serving::Unknown,
                serving => serving,
            };
        }
        Some(Reading {
            met_new_code: has_learnt || met_new_code,
            serving,
            ..Reading::native(quality)
        })
    }

    /// Returns the stack's quality, and whether any code was new.
    fn braid(
        &mut self,
        heap: Heap<'_>,
        code: &Code,
        snapshot: &Snapshot,
        vm_stack @ (context, controls, has_control_root): (Address, &[ControlFrame], bool),
        stack: &mut Stack,
    ) -> Option<(Quality, bool)> {
        let (memory, mut tags) = (&snapshot.memory, Vec::with_capacity(64));
        let has_root_tag =
            self.tags.read(code, &self.vm_functions.library, memory, context, &mut tags);
        if controls.is_empty() && tags.is_empty() {
            // No Ruby code runs, or the VM has been freed and the context with it.
            return None;
        }
        let anchors: Vec<_> = tags.iter().map(|tag| tag.anchor).collect();
        let mut execs = Vec::with_capacity(tags.len());
        for alike in tags.chunk_by(|a, b| a.anchor.pc == b.anchor.pc).rev() {
            if self.vm_functions.is_exec_tag(code, alike[0].anchor.pc) {
                execs.extend(alike.iter().rev().map(|tag| tag.address));
            }
        }

        let is_truncated = !has_root_tag;
        let last_stack =
            self.last_stacks.remove(&context).filter(|it| it.is_truncated == is_truncated);
        let mut last_stack = last_stack.unwrap_or_else(|| LastStack::empty(is_truncated));
        let state = heap.collector.and_then(|collector| collector.frozen(memory));
        let sampled = match state {
            Some(state) if has_control_root => Some((state.moment(), code.generation())),
            _ => None,
        };
        let cut = last_stack.keep_shared(sampled, memory, controls, execs.iter().copied());
        let kept_execs =
            cut.and_then(|cut| execs.iter().position(|&tag| tag == cut.tag)).unwrap_or(0);
        let rest = Rest {
            context,
            controls: controls[cut.map_or(0, |cut| cut.controls)..].to_vec(),
            anchors,
            execs: &execs[kept_execs..],
            is_after_cut: cut.is_some(),
            has_control_root,
            has_root_tag: has_root_tag || cut.is_some(),
        };
        let read = self.read_rest(heap, code, snapshot, rest, &mut last_stack, stack);
        // How a stack with a gap is braided depends on all of it. A truncated one is paired from the leaf.
        let least = if is_truncated { Quality::Exact } else { Quality::Transitional };
        if cut.is_some() && read.quality > least {
            return self.braid(heap, code, snapshot, vm_stack, stack);
        }
        if read.quality != Quality::Partial || is_truncated && read.lacks_only_root {
            self.last_stacks.insert(context, last_stack);
        }
        Some((if is_truncated { Quality::Partial } else { read.quality }, read.met_new_code))
    }

    fn read_rest(
        &mut self,
        heap: Heap<'_>,
        code: &Code,
        snapshot: &Snapshot,
        rest: Rest<'_>,
        last_stack: &mut LastStack,
        stack: &mut Stack,
    ) -> ReadRest {
        let Rest { context, mut controls, execs, is_after_cut, has_control_root, .. } = rest;
        let (layout, memory) = (heap.objects.layout, &snapshot.memory);
        let jit = Jit {
            library: &self.vm_functions.library,
            may_be_zjit: layout.has_zjit,
            is_zjit: &self.jit.is_zjit,
        };
        let mut machine = Vec::with_capacity(if is_after_cut { 32 } else { 256 });
        let last = if is_after_cut { execs.first().copied() } else { None };
        Walker { code, stack: memory, anchors: &rest.anchors, generated: Some(&jit) }.walk(
            snapshot.registers,
            last,
            &mut machine,
        );

        let mut quality = Quality::Exact;
        if machine.last().is_some_and(|leaf| matches!(leaf.place, Place::Generated { .. })) {
            // JIT code is calling or returning, and the frame on top is not the one that runs.
            let is_filling = match layout.jit_publishes_frames_early {
                true => arch::is_filling_frame(code.memory(), snapshot.registers.pc()),
                false => Some(false),
            };
            if is_filling.is_none() {
                quality = Quality::Transitional;
            }
            let is_off = |top: &mut ControlFrame| {
                arch::jit_control_frame(&snapshot.registers)
                    == Some(top.address + layout.frame_size)
                    || is_filling != Some(false)
            };
            let leaf = memory.pointer(context + ec::CFP);
            controls.pop_if(|top| Some(top.address) == leaf && is_off(top));
        }
        let mut named = Vec::with_capacity(controls.len());
        let (met_new_code, old_controls) = self.names.name(heap, memory, &controls, &mut named);
        if has_control_root && named.pop_if(|top| top.is_torn()).is_some() {
            controls.pop();
            quality = Quality::Transitional;
        }

        let mut tags = execs.iter().peekable();
        let mut parts: Vec<Part> =
            machine.iter().map(|frame| self.vm_functions.part(frame)).collect();
        for (part, frame) in parts.iter_mut().zip(&machine) {
            if let Part::Exec { is_tagged } = part {
                // A frame that ends in a gap has no known extent, but is the last before it.
                let holds = |tag: Address| {
                    frame.span.contains(&tag) || frame.span.is_empty() && frame.span.start <= tag
                };
                *is_tagged = tags.next_if(|&&tag| holds(tag)).is_some();
            }
        }
        let kinds: Vec<Control> = controls.iter().map(control_part).collect();
        let frames = Frames {
            vm_functions: &self.vm_functions,
            jit: &self.jit,
            code,
            machine,
            controls,
            named,
        };
        let has_machine_root = rest.has_root_tag && tags.peek().is_none();
        let stacks = Stacks {
            machine: &parts,
            controls: &kinds,
            has_machine_root,
            has_control_root,
            facts: &frames,
        };
        let mut strands = Vec::with_capacity(parts.len() + kinds.len());
        quality = quality.max(braid::braid(&stacks, &mut strands));
        let mut places = Vec::with_capacity(execs.len());
        let is_tagged = |index: usize| parts[index] == Part::Exec { is_tagged: true };
        let note = |index, depth| places.extend(is_tagged(index).then_some((index, depth)));
        let mut rendered = Stack::with_capacity(2 * strands.len());
        quality = quality.max(render(&frames, &strands, &mut rendered, note));
        let is_whole_from = |&(_, depth): &(usize, usize)| {
            rendered[depth..].iter().all(|frame| frame.kind != Kind::Gap)
        };
        let lacks_only_root = quality == Quality::Partial
            && places.len() == execs.len()
            && places.first().is_some_and(is_whole_from)
            && matches!(frames.machine[0].place, Place::Gap(_))
            && !frames.named.iter().any(|named| matches!(named, Named::Lost(_)));
        let execs = execs.iter().copied().zip(places);
        last_stack.complete(
            &frames.machine,
            (&frames.controls, old_controls),
            execs,
            rendered,
            stack,
        );
        ReadRest { quality, met_new_code, lacks_only_root }
    }
}

fn control_part(frame: &ControlFrame) -> Control {
    match frame.kind {
        FrameKind::Ruby { is_entry } => Control::Ruby { is_entry },
        FrameKind::C => Control::C,
        FrameKind::Unreadable => Control::Ruby { is_entry: false },
    }
}
