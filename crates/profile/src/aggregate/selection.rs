//! What to take from a recording.

use std::ops::Range;

use crate::Thread;
use crate::view::{FrameFilter, View};

/// What a profile keeps beside the sums of its stacks. Without these it is far smaller.
#[derive(Debug, Clone, Copy)]
pub struct Detail {
    /// Each frame's line.
    pub lines: bool,
    /// Each collection, and each reading of the heap with all its figures.
    pub heap_figures: bool,
    /// When each sample was taken, each collection, and the heap's sizes.
    pub timeline: bool,
    /// Every frame, for a report that applies the filter and the folds as it is read.
    pub all_frames: bool,
    /// Each thread by itself. Otherwise those with the same id, name and Ractor become one.
    pub each_thread: bool,
}

impl Detail {
    /// Only the sums.
    pub const NONE: Self = Self {
        lines: false,
        heap_figures: false,
        timeline: false,
        all_frames: false,
        each_thread: false,
    };
}

/// What to take from a recording.
#[derive(Debug, Clone)]
pub struct Selection {
    /// Which frames.
    pub filter: FrameFilter,
    /// The gems, libraries and paths whose frames give their weight to the caller.
    pub fold: Vec<String>,
    /// What to keep beside the sums.
    pub detail: Detail,
    /// Whether to keep the arguments in a recording that holds them unasked.
    pub values: bool,
    /// Only this process.
    pub process: Option<u32>,
    /// Only the threads with this name or id.
    pub thread: Option<String>,
    /// Only this span, in nanoseconds from the start.
    pub span: Range<u64>,
}

impl Default for Selection {
    /// All of a recording, in the mixed view, without lines.
    fn default() -> Self {
        Self {
            filter: FrameFilter { view: View::default(), recovered: true },
            fold: Vec::new(),
            detail: Detail::NONE,
            values: false,
            process: None,
            thread: None,
            span: 0..u64::MAX,
        }
    }
}

impl Selection {
    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.process.is_none_or(|wanted| wanted == pid)
    }

    pub(super) fn has_thread(&self, pid: u32, thread: &Thread) -> bool {
        let is_named = |wanted: &String| {
            thread.name == *wanted || thread.tid.is_some_and(|tid| tid.to_string() == *wanted)
        };
        self.has_process(pid) && self.thread.as_ref().is_none_or(is_named)
    }
}
