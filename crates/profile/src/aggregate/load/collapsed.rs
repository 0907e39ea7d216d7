//! Adding collapsed stacks, as rbspy, stackprof and perf's scripts write them.

use std::io::Read;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::tree::Tree;
use crate::aggregate::{FrameId, Profile, Row, TimelineSample};
use crate::collapsed::{Fault, ParseError, frame_named, parse};
use crate::{Activity, Process, Quality, State, Thread, Weights};

/// Formats that must have times get the lines this far apart.
const LINE_NS: u64 = 1_000_000;
const MAX_FRAMES: usize = 1_000_000;
/// Each distinct beginning of a stack is a node.
const MAX_NODES: usize = 20_000_000;

pub fn add(profile: &mut Profile, tree: &mut Tree, input: impl Read) -> Result<(), ParseError> {
    if profile.threads.is_empty() {
        profile.start.backend = "collapsed".into();
        profile.processes.push(Process { title: "collapsed stacks".into(), ..Process::default() });
        profile.threads.push(Thread::default());
        profile.timeline.offsets_ns.push(0);
    }
    let activity =
        Activity { state: State::Running, holds_gvl: None, gc: None, quality: Quality::Exact };
    let selection = &profile.selection;
    let mut known = FxHashMap::<Rc<str>, Option<FrameId>>::default();
    parse(input, |names, count| {
        if count.decimals > profile.count_decimals {
            let factor = 10u64.pow(count.decimals - profile.count_decimals);
            let rows = tree.rows.iter_mut().map(|row| &mut row.weights);
            let samples = profile.timeline.samples.iter_mut().map(|one| &mut one.weights);
            rows.chain(samples).for_each(|one| one.samples = one.samples.saturating_mul(factor));
            profile.count_decimals = count.decimals;
        }
        let samples =
            count.digits.saturating_mul(10u64.pow(profile.count_decimals - count.decimals));
        let mut stack = 0;
        for &name in names {
            let id = known.get(name).copied().unwrap_or_else(|| {
                let is_shown =
                    |frame: &_| selection.detail.all_frames || selection.filter.shows(frame);
                let id = frame_named(name).filter(is_shown).map(|frame| tree.frame_id(frame));
                known.insert(name.into(), id);
                id
            });
            stack = id.map_or(stack, |id| tree.node_id(stack, id));
        }
        if samples > 0 {
            let weights = Weights { samples, ..Weights::default() };
            let row = tree.add_row(Row::new(0, activity, stack, weights));
            if selection.detail.timeline {
                let start_ns = profile.timeline.samples.len() as u64 * LINE_NS;
                profile.timeline.push(TimelineSample::new(row, start_ns, weights, None));
            }
        }
        match (known.len() > MAX_FRAMES, tree.nodes.len() > MAX_NODES) {
            (true, _) => Err(Fault::TooMany(MAX_FRAMES, "distinct frames")),
            (_, true) => Err(Fault::TooMany(MAX_NODES, "distinct call paths")),
            _ => Ok(()),
        }
    })
}
