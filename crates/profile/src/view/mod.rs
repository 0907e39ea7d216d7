//! Choosing which frames to show.

mod mixed;

use std::rc::Rc;

pub use self::mixed::Callers;
use crate::{Certainty, CodeAddress, Frame, Kind, Recovered, Role, Source};

/// Finds the debug information of native code.
pub type DebugSource<'a> = &'a mut dyn FnMut(&CodeAddress) -> Option<Source>;

/// Which frames a report shows.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Every frame.
    All,
    /// Methods, and the native code that is not the interpreter's.
    #[default]
    Mixed,
    /// The frames of the runtime's own backtraces.
    Ruby,
    /// The machine stack.
    Native,
}

impl View {
    /// In the order in which the page and `top` offer them.
    pub const EACH: [Self; 4] = [Self::Mixed, Self::Ruby, Self::Native, Self::All];

    /// What `--frames` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mixed => "mixed",
            Self::Ruby => "ruby",
            Self::Native => "native",
            Self::All => "all",
        }
    }
}

/// A view, with or without the frames that optimisers hid.
#[derive(Debug, Clone, Copy)]
pub struct FrameFilter {
    /// Which frames.
    pub view: View,
    /// Whether inlined and tail-called frames are among them.
    pub recovered: bool,
}

/// What one recorded frame becomes.
#[derive(Debug, Default)]
pub struct Shown {
    /// None if it is hidden; several if functions were inlined in it.
    pub frames: Vec<Frame>,
    /// They take the place of the frame before.
    pub replace_caller: bool,
}

impl FrameFilter {
    /// Whether a frame is in the view.
    pub fn shows(self, frame: &Frame) -> bool {
        let is_machine = matches!(frame.kind, Kind::Native | Kind::Jit | Kind::Kernel);
        let in_view = match (self.view, frame.role) {
            (View::Mixed, role) => role != Role::Plumbing,
            _ if frame.stands_for_library() => false,
            (View::All, _) => true,
            (_, Role::OrderGap) => false,
            (view, Role::MachineGap) => view == View::Native,
            (view, Role::RuntimeGap) => view == View::Ruby,
            // The runtime's compiled methods are machine frames too.
            (View::Native, _) if frame.kind == Kind::Dotnet => frame.recovered.is_none(),
            (view, _) => frame.kind == Kind::Gap || is_machine == (view == View::Native),
        };
        in_view && (self.recovered || frame.recovered.is_none())
    }

    /// Those of a recorded frame's [expansion](Callers::expand) that are in the view.
    pub fn choose(self, mut frames: Vec<Frame>) -> Shown {
        frames.retain(|frame| self.shows(frame));
        // Ruby's backtraces show a handler's line under its method's name.
        if let (View::Ruby, [frame @ Frame { role: Role::Handler, .. }]) = (self.view, &mut *frames)
        {
            if let Some((_, method)) = frame.name.split_once(" in ") {
                frame.name = method.into();
            }
            frame.role = Role::Work;
            return Shown { frames, replace_caller: true };
        }
        Shown { frames, replace_caller: false }
    }

    /// One frame by itself. `source` is what debug information says about its code.
    pub fn show(self, frame: Frame, source: Option<&Source>) -> Shown {
        self.choose(Callers::default().expand(frame, source))
    }

    /// A whole stack, root first.
    pub fn apply(self, stack: &[Rc<Frame>], debug: DebugSource<'_>) -> Vec<Frame> {
        self.apply_indexed(stack, debug).into_iter().map(|(_, frame)| frame).collect()
    }

    /// The same, with the index in `stack` that each frame comes from.
    pub fn apply_indexed(self, stack: &[Rc<Frame>], debug: DebugSource<'_>) -> Vec<(usize, Frame)> {
        let (mut frames, mut callers) = (Vec::<(usize, Frame)>::new(), Callers::default());
        for (index, frame) in stack.iter().enumerate() {
            let source =
                if self.shows(frame) { frame.native_code().and_then(&mut *debug) } else { None };
            let shown = self.choose(callers.expand((**frame).clone(), source.as_ref()));
            frames.pop_if(|(_, caller)| shown.replace_caller && caller.kind == Kind::Ruby);
            frames.extend(shown.frames.into_iter().map(|frame| (index, frame)));
        }
        frames
    }
}

impl Callers {
    /// All that any view makes of the next recorded frame. `source` is what debug information
    /// says about its code.
    pub fn expand(&mut self, frame: Frame, source: Option<&Source>) -> Vec<Frame> {
        let mut frames = Vec::new();
        for mut frame in with_inlined(frame, source) {
            frames.extend(self.enter(&mut frame));
            frames.push(frame);
        }
        frames
    }
}

/// A frame with its name and line from debug information, and the functions inlined in it.
fn with_inlined(mut frame: Frame, source: Option<&Source>) -> Vec<Frame> {
    let Some(source) = source.filter(|source| !source.frames.is_empty()) else {
        return vec![frame];
    };
    if let Some((_, certainty @ Certainty::Inferred)) = &mut frame.recovered
        && source.tail_call
    {
        *certainty = Certainty::Recorded;
    }
    let inlined = match frame.recovered {
        // What was inlined at a jump is as sure as that the jump was taken.
        Some((_, certainty)) => (Recovered::Inlined, certainty),
        None => (Recovered::Inlined, Certainty::Recorded),
    };
    let known = source.frames.iter().enumerate();
    let frames =
        known.filter(|(depth, known)| *depth == 0 || known.name.is_some()).map(|(depth, known)| {
            Frame {
                // A symbol is the name that callers use; debug information may have an internal alias.
                name: match known.name.as_deref() {
                    Some(name) if depth > 0 || frame.is_unnamed() => name.into(),
                    _ => frame.name.clone(),
                },
                file: known.file.as_deref().map(Into::into),
                line: known.line,
                recovered: if depth == 0 { frame.recovered } else { Some(inlined) },
                ..frame.clone()
            }
        });
    frames.collect()
}
