//! Choosing which frames to show.

use std::rc::Rc;

use crate::{Certainty, CodeAddress, Frame, Kind, Recovered, Role, Source};

/// Finds the debug information of native code.
pub type DebugSource<'a> = &'a mut dyn FnMut(&CodeAddress) -> Option<Source>;

/// Which frames a report shows.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// Every frame.
    All,
    /// All but the runtime's plumbing.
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
        let is_machine = matches!(frame.kind, Kind::Native | Kind::Jit);
        let in_view = match (self.view, frame.role) {
            (View::All, _) => true,
            (View::Mixed, role) => role != Role::Plumbing,
            (_, Role::OrderGap) => false,
            (view, Role::MachineGap) => view == View::Native,
            (view, Role::RuntimeGap) => view == View::Ruby,
            // The runtime's compiled methods are machine frames too.
            (View::Native, _) if frame.kind == Kind::Dotnet => frame.recovered.is_none(),
            (view, _) => frame.kind == Kind::Gap || is_machine == (view == View::Native),
        };
        in_view && (self.recovered || frame.recovered.is_none())
    }

    /// `source` is what debug information says about the frame's code.
    pub fn show(self, mut frame: Frame, source: Option<&Source>) -> Shown {
        if !self.shows(&frame) {
            return Shown::default();
        }
        // Ruby's backtraces show a handler's line under its method's name.
        if self.view == View::Ruby && frame.role == Role::Handler {
            frame.name = frame
                .name
                .split_once(" in ")
                .map_or(frame.name.clone(), |(_, method)| method.into());
            return Shown {
                frames: vec![Frame { role: Role::Work, ..frame }],
                replace_caller: true,
            };
        }
        let Some(source) = source.filter(|source| !source.frames.is_empty()) else {
            return Shown { frames: vec![frame], replace_caller: false };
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
        // A symbol is the name that callers use; debug information may have an internal alias.
        let is_unnamed = frame
            .code
            .as_ref()
            .is_some_and(|at| frame.name.starts_with(&format!("{}+0x", at.module.file_name())));
        let shown = if self.recovered { source.frames.len() } else { 1 };
        let frames = source.frames[..shown]
            .iter()
            .enumerate()
            .filter(|(depth, known)| *depth == 0 || known.name.is_some())
            .map(|(depth, known)| Frame {
                name: match known.name.as_deref() {
                    Some(name) if depth > 0 || is_unnamed => name.into(),
                    _ => frame.name.clone(),
                },
                file: known.file.as_deref().map(Into::into),
                line: known.line,
                recovered: if depth == 0 { frame.recovered } else { Some(inlined) },
                ..frame.clone()
            });
        Shown { frames: frames.collect(), replace_caller: false }
    }

    /// A whole stack, root first.
    pub fn apply(self, stack: &[Rc<Frame>], debug: DebugSource<'_>) -> Vec<Frame> {
        let mut frames = Vec::new();
        for frame in stack {
            let source =
                if self.shows(frame) { frame.native_code().and_then(&mut *debug) } else { None };
            let shown = self.show((**frame).clone(), source.as_ref());
            frames.pop_if(|caller: &mut Frame| shown.replace_caller && caller.kind == Kind::Ruby);
            frames.extend(shown.frames);
        }
        frames
    }
}
