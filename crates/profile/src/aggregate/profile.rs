//! A recording, summed up under one view.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::rc::Rc;

use super::gc::GcHistory;
use super::request::SeenRequest;
use super::row::{FrameId, NodeId, Row, Weight};
use super::selection::Selection;
use super::source::{self, SourceText, Versions};
use super::timeline::Timeline;
use crate::{Clock, Descriptor, Frame, Process, Quality, Start, Thread, Weights};

/// One or more recordings, summed up.
#[derive(Debug, Default)]
pub struct Profile {
    /// What was taken from the recordings.
    pub selection: Selection,
    pub(super) is_collapsed: bool,
    /// Collapsed stacks had counts with this many decimals, and were multiplied to make them whole.
    pub count_decimals: u32,
    /// That of the first recording.
    pub start: Start,
    /// A later recording has another rate, so its samples weigh more or less.
    pub(super) has_other_rates: bool,
    /// The length of the selected spans together.
    pub duration_ns: u64,
    /// Why the last recording ended, as a clause.
    pub end_reason: Option<String>,
    /// Timer samples that were due and not taken.
    pub lost: u64,
    /// What the user should know about it.
    pub warnings: Vec<String>,
    /// All processes, selected or not.
    pub processes: Vec<Process>,
    /// Their `process` is an index into `processes`.
    pub threads: Vec<Thread>,
    /// The frames that some row has.
    pub frames: Vec<Frame>,
    /// For each frame, whether it is the application's own.
    pub(super) own_frames: Vec<bool>,
    /// Each stack's parent and leaf.
    pub nodes: Vec<(NodeId, FrameId)>,
    /// One for each distinct thread, endpoint, activity, descriptor and stack.
    pub rows: Vec<Row>,
    /// All endpoints, selected or not.
    pub endpoints: Vec<String>,
    /// What threads waited on.
    pub descriptors: Vec<Descriptor>,
    /// The selected requests and jobs, by id.
    pub requests: Vec<SeenRequest>,
    /// There were too many, so only the slowest are in `requests`.
    pub has_more_requests: bool,
    /// The next recording's requests get the ids after this one.
    pub(super) last_request: u64,
    /// Time on the CPU in the JIT's compiler.
    pub compiling_ns: u64,
    /// Empty unless it was selected.
    pub timeline: Timeline,
    /// Collections, and readings of the heap.
    pub gc: GcHistory,
    pub(super) versions: Versions,
    /// Source text by path, once [`read_sources`](Self::read_sources) has run.
    pub sources: BTreeMap<Rc<str>, SourceText>,
    /// Where source text was not asked for, the command that adds it to the page.
    pub source_command: Option<String>,
    /// What the user calls it, in place of its first process's title.
    pub heading: Option<String>,
}

impl Profile {
    /// The weight that fits how it was recorded.
    pub fn default_weight(&self) -> Weight {
        match self.start.clock {
            _ if self.is_collapsed => Weight::Samples,
            Clock::Wall => Weight::Wall,
            Clock::Cpu => Weight::Cpu,
        }
    }

    /// Adds a warning, unless it is there already.
    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Reads the text around each sampled line, from those files that `open` grants and that ran.
    pub fn read_sources(&mut self, open: &mut dyn FnMut(&Path) -> io::Result<File>) {
        self.sources = source::read(&self.frames, &self.versions, open);
    }

    /// False for collapsed stacks, which have no times, threads or states.
    pub fn is_timed(&self) -> bool {
        !self.is_collapsed
    }

    /// Whether allocations were sampled.
    pub fn has_allocations(&self) -> bool {
        self.start.allocations
    }

    /// The sum of a weight over all stacks.
    pub fn total(&self, weight: Weight) -> u64 {
        self.rows.iter().fold(0, |sum, row| sum.saturating_add(weight.of(&row.weights)))
    }

    /// A number of samples as the input had it, with any fraction.
    pub fn unscaled(&self, samples: u64) -> f64 {
        samples as f64 / 10f64.powi(self.count_decimals as i32)
    }

    /// A weight for formats that count. Time off the CPU counts as the samples that would have
    /// fitted in it.
    pub fn count(&self, weight: Weight, weights: &Weights) -> f64 {
        let fitting = |ns: u64| ns as f64 * f64::from(self.start.rate_hz) / 1e9;
        match weight {
            Weight::Cpu if self.has_other_rates => fitting(weights.cpu_ns),
            Weight::Cpu | Weight::Samples => self.unscaled(weights.samples),
            Weight::Wall => fitting(weights.wall_ns),
            Weight::Allocations => weights.allocations as f64,
            Weight::Memory => weights.memory_bytes as f64,
        }
    }

    /// The weights that it has, beside the number of samples.
    pub fn measures(&self) -> Vec<Weight> {
        let mut weights = if self.is_timed() { vec![Weight::Cpu, Weight::Wall] } else { vec![] };
        if self.has_allocations() {
            weights.push(Weight::Allocations);
        }
        if self.start.memory {
            weights.push(Weight::Memory);
        }
        weights
    }

    /// Its heading, or the short title of the first process that has anything in it.
    pub fn title(&self) -> String {
        if let Some(heading) = &self.heading {
            return crate::text::printable(heading).into();
        }
        let first = self.rows.iter().map(|row| self.threads[row.thread].process).min();
        let process = self.processes.get(first.unwrap_or(0) as usize);
        crate::text::short_title(process.map_or("stackbraid", |process| &process.title))
    }

    /// A stack's frames, from the leaf.
    pub fn leaf_first(&self, stack: NodeId) -> impl Iterator<Item = FrameId> {
        let node = |id: NodeId| (id != 0).then(|| self.nodes[id as usize]);
        std::iter::successors(node(stack), move |&(parent, _)| node(parent)).map(|(_, frame)| frame)
    }

    /// A stack's frames, from the root.
    pub fn root_first(&self, stack: NodeId) -> Vec<FrameId> {
        let mut frames: Vec<_> = self.leaf_first(stack).collect();
        frames.reverse();
        frames
    }

    /// A stack's innermost method.
    pub fn leaf_method(&self, stack: NodeId) -> Option<FrameId> {
        self.leaf_first(stack).find(|&id| self.frame(id).kind.is_method())
    }

    /// Whether a frame is [the application's own](super::is_own).
    pub fn is_own(&self, id: FrameId) -> bool {
        self.own_frames[id as usize]
    }

    /// A stack's innermost frame of the application itself.
    pub fn own_frame(&self, stack: NodeId) -> Option<FrameId> {
        self.leaf_first(stack).find(|&id| self.is_own(id))
    }

    /// Whether reports for people show a row. They leave idle time out, unless it is asked for.
    pub fn shows(&self, row: &Row) -> bool {
        self.selection.idle || !row.is_idle
    }

    /// The wall time that they leave out.
    pub fn idle_ns(&self) -> u64 {
        let hidden = self.rows.iter().filter(|row| !self.shows(row));
        hidden.fold(0, |sum, row| sum.saturating_add(row.weights.wall_ns))
    }

    /// The frame with this id.
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    /// The process of a row's thread.
    pub fn process_of(&self, row: &Row) -> &Process {
        &self.processes[self.threads[row.thread].process as usize]
    }

    /// How many timer samples have each quality.
    pub fn samples_by_quality(&self) -> BTreeMap<Quality, u64> {
        let mut counts = BTreeMap::from(
            [Quality::Exact, Quality::Transitional, Quality::Partial]
                .map(|quality| (quality, 0u64)),
        );
        for row in &self.rows {
            counts
                .entry(row.activity.quality)
                .and_modify(|count| *count = count.saturating_add(row.weights.samples));
        }
        counts
    }

    /// How many processes, and how many threads, have anything in it.
    pub fn population(&self) -> (usize, usize) {
        let threads: BTreeSet<_> = self.rows.iter().map(|row| row.thread).collect();
        let processes: BTreeSet<_> =
            threads.iter().map(|&thread| self.threads[thread].process).collect();
        (processes.len(), threads.len())
    }
}
