//! What a recording's frames and stacks become in a profile.

use rustc_hash::FxHashMap;

use super::labels::{Labels, name_template};
use super::tree::Tree;
use crate::aggregate::{FrameId, NodeId, Selection, is_own};
use crate::view::{Callers, View};
use crate::{Frame, Kind, Role, Source};

/// How the functions end through which YJIT's and ZJIT's compilers are entered.
const COMPILER_ENTRIES: [&str; 7] = [
    "jit_compile_iseq",
    "jit_iseq_gen_entry_point",
    "branch_stub_hit",
    "branch_stub_hit_body",
    "entry_stub_hit",
    "function_stub_hit",
    "function_stub_hit_body",
];

/// All that a frame's callers decide about it.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
struct Context {
    callers: Callers,
    labels: Labels,
    is_compiling: bool,
}

/// What one of the recording's frames becomes in one context.
struct Step {
    frames: Vec<FrameId>,
    replace_caller: bool,
    next: Context,
}

/// The frames and stacks that a recording has defined so far.
pub struct Stacks {
    frames: Vec<(Frame, Option<Source>)>,
    stacks: Vec<(NodeId, Context)>,
    steps: FxHashMap<(u32, Context), Step>,
}

impl Stacks {
    pub fn new() -> Self {
        Self { frames: Vec::new(), stacks: vec![Default::default()], steps: FxHashMap::default() }
    }

    pub fn add_frame(&mut self, mut frame: Frame, source: Option<Source>) {
        name_template(&mut frame);
        self.frames.push((frame, source));
    }

    pub fn add_node(&mut self, parent: u32, frame: u32, selection: &Selection, tree: &mut Tree) {
        let (mut stack, context) = self.stacks[parent as usize];
        let step = self.steps.entry((frame, context)).or_insert_with(|| {
            let (frame, source) = &self.frames[frame as usize];
            Step::new(frame.clone(), source.as_ref(), context, selection, tree)
        });
        if step.replace_caller && stack != 0 {
            let (parent, caller) = tree.nodes[stack as usize];
            if tree.frames[caller as usize].kind == Kind::Ruby {
                stack = parent;
            }
        }
        let stack = step.frames.iter().fold(stack, |parent, &frame| tree.node_id(parent, frame));
        self.stacks.push((stack, step.next));
    }

    /// The profile's stack for one of the recording's.
    pub fn node(&self, stack: u32) -> NodeId {
        self.stacks[stack as usize].0
    }

    /// Whether a stack is in the JIT's compiler, which most views hide.
    pub fn is_compiling(&self, stack: u32) -> bool {
        self.stacks[stack as usize].1.is_compiling
    }
}

impl Step {
    fn new(
        mut frame: Frame,
        source: Option<&Source>,
        mut next: Context,
        Selection { filter, detail, .. }: &Selection,
        tree: &mut Tree,
    ) -> Self {
        if !detail.ruby_labels || filter.view == View::Mixed {
            next.labels.enter(&mut frame);
        }
        let frames = next.callers.expand(frame, source);
        next.is_compiling |= frames.iter().any(|frame| {
            frame.code.is_some() && COMPILER_ENTRIES.iter().any(|end| frame.name.ends_with(end))
        });
        let (frames, replace_caller) = if detail.all_frames {
            (frames, false)
        } else {
            let shown = filter.choose(frames);
            (shown.frames, shown.replace_caller)
        };
        let ids = frames.into_iter().map(|mut frame| {
            if !detail.all_frames {
                frame.role = Role::Work;
            }
            if !(detail.lines || detail.own_lines && is_own(&frame)) {
                (frame.line, frame.line_approximate) = (None, false);
            }
            tree.frame_id(frame)
        });
        Self { frames: ids.collect(), replace_caller, next }
    }
}
