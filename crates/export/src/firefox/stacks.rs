//! A thread's stacks, with a category on each frame.

use fxprof_processed_profile::{
    self as firefox, CategoryColor, CategoryHandle, CategoryPairHandle, FrameFlags, FrameInfo,
    StackHandle, ThreadHandle,
};
use rustc_hash::FxHashMap;
use stackbraid_profile::aggregate::{Category, NodeId, Profile};
use stackbraid_profile::collapsed::EMPTY_STACK;
use stackbraid_profile::{Frame, Kind, Recovered};

use super::places;

/// The categories: a kind of frame, or for a leaf, what its thread did instead of running it.
pub struct Palette {
    kinds: FxHashMap<(Kind, Option<Recovered>), CategoryPairHandle>,
    pub states: FxHashMap<Category, CategoryHandle>,
}

impl Palette {
    pub fn new(output: &mut firefox::Profile) -> Self {
        let mut kinds = FxHashMap::default();
        for (kind, name, colour) in [
            (Kind::Ruby, "Ruby", CategoryColor::Red),
            (Kind::Cfunc, "Ruby method in C", CategoryColor::Orange),
            (Kind::Native, "Native", CategoryColor::Blue),
            (Kind::Jit, "JIT", CategoryColor::LightGreen),
            (Kind::Dotnet, ".NET", CategoryColor::Purple),
            (Kind::Kernel, "Kernel", CategoryColor::DarkGray),
            (Kind::Gap, "Gap", CategoryColor::Gray),
        ] {
            let category = output.add_category(name, colour);
            kinds.insert((kind, None), category.into());
            for (how, name) in [(Recovered::Inlined, "Inlined"), (Recovered::TailCall, "Tail call")]
            {
                kinds.insert((kind, Some(how)), output.add_subcategory(category, name));
            }
        }
        let states = [
            (Category::Gc, "GC", CategoryColor::Green),
            (Category::WaitingForCpu, "Waiting for a CPU", CategoryColor::LightBlue),
            (Category::WaitingForGvl, "Waiting for the GVL", CategoryColor::Brown),
            (Category::BlockedWithGvl, "Blocked holding the GVL", CategoryColor::Magenta),
            (Category::WaitingForLock, "Waiting for a lock", CategoryColor::Yellow),
            (Category::Blocked, "Idle", CategoryColor::Transparent),
        ];
        let states = states.map(|(state, name, colour)| (state, output.add_category(name, colour)));
        Self { kinds, states: states.into_iter().collect() }
    }
}

pub struct Stacks<'a> {
    profile: &'a Profile,
    thread: ThreadHandle,
    /// A stack, and the category that its leaf has in place of its own.
    known: FxHashMap<(NodeId, Option<CategoryHandle>), StackHandle>,
}

impl<'a> Stacks<'a> {
    pub fn new(profile: &'a Profile, thread: ThreadHandle) -> Self {
        Self { profile, thread, known: FxHashMap::default() }
    }

    pub fn handle(
        &mut self,
        leaf: NodeId,
        category: Category,
        palette: &Palette,
        output: &mut firefox::Profile,
    ) -> Option<StackHandle> {
        let parent = |&(node, _): &(NodeId, _)| {
            Some((self.profile.nodes[node as usize].0, None)).filter(|&(parent, _)| parent != 0)
        };
        let (mut missing, mut stack) = (Vec::new(), None);
        for key in
            std::iter::successors(Some((leaf, palette.states.get(&category).copied())), parent)
        {
            stack = self.known.get(&key).copied();
            if stack.is_some() {
                break;
            }
            missing.push(key);
        }
        for key @ (node, state) in missing.into_iter().rev() {
            let id = self.profile.nodes[node as usize].1;
            let (frame, label) = match node {
                0 => (&Frame::new(Kind::Gap, EMPTY_STACK), EMPTY_STACK.to_owned()),
                _ => (self.profile.frame(id), places::label(id)),
            };
            let kind = palette.kinds[&(frame.kind, frame.recovered.map(|(how, _)| how))];
            let info = FrameInfo {
                frame: firefox::Frame::Label(output.intern_string(&label)),
                category_pair: state.map_or(kind, Into::into),
                // The reader's filter for JavaScript then shows the methods alone.
                flags: if frame.kind.is_method() { FrameFlags::IS_JS } else { FrameFlags::empty() },
            };
            let frame = output.intern_frame(self.thread, info);
            let longer = output.intern_stack(self.thread, stack, frame);
            self.known.insert(key, longer);
            stack = Some(longer);
        }
        stack
    }
}
