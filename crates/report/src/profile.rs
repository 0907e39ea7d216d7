//! A recording, summed up under one view.

use std::collections::BTreeMap;
use std::rc::Rc;

use stackbraid_profile::{Activity, Clock, Frame, Process, Quality, Start, Thread, Weights};

use crate::Selection;
use crate::heap::History;
use crate::source::{SourceText, Versions};
use crate::timeline::Timeline;

/// What a report's sizes stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Time on the CPU.
    Cpu,
    /// Time on and off the CPU.
    Wall,
    /// Objects allocated.
    Allocations,
    /// Samples on the CPU, or the counts of collapsed stacks, which have no other weight.
    Samples,
}

impl Weight {
    pub(crate) fn of(self, weights: &Weights) -> u64 {
        match self {
            Self::Cpu => weights.cpu_ns,
            Self::Wall => weights.wall_ns,
            Self::Allocations => weights.allocations,
            Self::Samples => weights.samples,
        }
    }
}

/// A stack, as an index into [`Profile::nodes`]. 0 is the empty stack.
pub type NodeId = u32;
pub type FrameId = u32;
/// An index into [`Profile::rows`].
pub type RowId = u32;

/// All that one thread did in one state and one stack.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    /// An index into [`Profile::threads`].
    pub thread: usize,
    pub activity: Activity,
    pub stack: NodeId,
    pub weights: Weights,
}

/// One or more recordings, summed up.
#[derive(Debug, Default)]
pub struct Profile {
    pub(crate) selection: Selection,
    pub(crate) is_collapsed: bool,
    /// That of the first recording.
    pub(crate) start: Start,
    /// A later recording has another rate, so its samples weigh more or less.
    pub(crate) has_other_rates: bool,
    pub(crate) duration_ns: u64,
    pub(crate) end_reason: Option<String>,
    pub(crate) lost: u64,
    /// What the user should know about it.
    pub warnings: Vec<String>,
    pub(crate) processes: Vec<Process>,
    /// Their `process` is an index into `processes`.
    pub(crate) threads: Vec<Thread>,
    pub(crate) frames: Vec<Frame>,
    /// Each stack's parent and leaf.
    pub(crate) nodes: Vec<(NodeId, FrameId)>,
    pub(crate) rows: Vec<Row>,
    pub(crate) timeline: Timeline,
    pub(crate) collector: History,
    pub(crate) versions: Versions,
    /// By path.
    pub(crate) sources: BTreeMap<Rc<str>, SourceText>,
    /// Where source text was not asked for, the command that adds it to the page.
    pub source_command: Option<String>,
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

    /// Says a thing once.
    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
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

    /// A weight for formats that count. Time off the CPU counts as the samples that would have
    /// fitted in it.
    pub(crate) fn count(&self, weight: Weight, weights: &Weights) -> f64 {
        let fitting = |ns: u64| ns as f64 * f64::from(self.start.rate_hz) / 1e9;
        match weight {
            Weight::Cpu if self.has_other_rates => fitting(weights.cpu_ns),
            Weight::Cpu | Weight::Samples => weights.samples as f64,
            Weight::Wall => fitting(weights.wall_ns),
            Weight::Allocations => weights.allocations as f64,
        }
    }

    /// The weights that it has, beside the number of samples.
    pub(crate) fn measures(&self) -> Vec<Weight> {
        let times = [Weight::Cpu, Weight::Wall].into_iter().filter(|_| self.is_timed());
        times.chain(self.has_allocations().then_some(Weight::Allocations)).collect()
    }

    /// The short title of the first process that has anything in it.
    pub(crate) fn title(&self) -> String {
        let first = self.rows.iter().map(|row| self.threads[row.thread].process).min();
        let process = self.processes.get(first.unwrap_or(0) as usize);
        crate::text::short_title(process.map_or("stackbraid", |process| &process.title))
    }

    pub(crate) fn leaf_first(&self, stack: NodeId) -> impl Iterator<Item = FrameId> {
        let node = |id: NodeId| (id != 0).then(|| self.nodes[id as usize]);
        std::iter::successors(node(stack), move |&(parent, _)| node(parent)).map(|(_, frame)| frame)
    }

    pub(crate) fn root_first(&self, stack: NodeId) -> Vec<FrameId> {
        let mut frames: Vec<_> = self.leaf_first(stack).collect();
        frames.reverse();
        frames
    }

    pub(crate) fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    pub(crate) fn process_of(&self, row: &Row) -> &Process {
        &self.processes[self.threads[row.thread].process as usize]
    }

    pub(crate) fn samples_by_quality(&self) -> BTreeMap<Quality, u64> {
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
    pub(crate) fn population(&self) -> (usize, usize) {
        let threads: std::collections::BTreeSet<_> =
            self.rows.iter().map(|row| row.thread).collect();
        let processes: std::collections::BTreeSet<_> =
            threads.iter().map(|&thread| self.threads[thread].process).collect();
        (processes.len(), threads.len())
    }
}
