//! Adding collapsed stacks, as rbspy, stackprof and perf's scripts write them.

mod frames;
mod parse;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use stackbraid_profile::{Activity, Process, Quality, State, Thread, Weights};

pub use self::frames::spelling;
pub use self::parse::{Fault, ParseError, parse};
use super::{InputError, Loader};
use crate::profile::{FrameId, Row};
use crate::timeline::Moment;

/// Formats that must have times get the lines this far apart.
const LINE_NS: u64 = 1_000_000;
const MAX_FRAMES: usize = 1_000_000;
/// Each distinct beginning of a stack is a node.
const MAX_NODES: usize = 20_000_000;

impl Loader {
    pub(super) fn add_collapsed(&mut self, input: impl Read) -> Result<(), InputError> {
        let (profile, tree) = (&mut self.profile, &mut self.tree);
        if profile.threads.is_empty() {
            profile.start.backend = "collapsed".into();
            profile
                .processes
                .push(Process { title: "collapsed stacks".into(), ..Process::default() });
            profile.threads.push(Thread::default());
            profile.timeline.offsets_ns.push(0);
        }
        let activity =
            Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
        let selection = &profile.selection;
        let mut known = FxHashMap::<Rc<str>, Option<FrameId>>::default();
        parse(input, |names, samples| {
            let mut stack = 0;
            for &name in names {
                let id = known.get(name).copied().unwrap_or_else(|| {
                    let is_shown = |frame: &_| selection.switchable || selection.lens.shows(frame);
                    let id = frames::named(name).filter(is_shown).map(|frame| tree.frame_id(frame));
                    known.insert(name.into(), id);
                    id
                });
                stack = id.map_or(stack, |id| tree.node_id(stack, id));
            }
            if samples > 0 {
                let weights = Weights { samples, ..Weights::default() };
                let row = tree.add_row(Row { thread: 0, activity, stack, weights });
                if selection.timeline {
                    let start_ns = profile.timeline.moments.len() as u64 * LINE_NS;
                    profile.timeline.push(Moment { row, start_ns, weights });
                }
            }
            match (known.len() > MAX_FRAMES, tree.nodes.len() > MAX_NODES) {
                (true, _) => Err(Fault::TooMany(MAX_FRAMES, "distinct frames")),
                (_, true) => Err(Fault::TooMany(MAX_NODES, "distinct call paths")),
                _ => Ok(()),
            }
        })?;
        let is_whole = selection.process.is_none()
            && selection.thread.is_none()
            && selection.span == (0..u64::MAX);
        if is_whole { Ok(()) } else { Err(InputError::NothingToChoose) }
    }
}
