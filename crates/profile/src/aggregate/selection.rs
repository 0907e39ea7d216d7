//! What to take from a recording.

use std::ops::Range;

use super::pattern::Patterns;
use crate::Thread;
use crate::view::{FrameFilter, View};

/// What a profile keeps beside the sums of its stacks. Without these it is far smaller.
#[derive(Debug, Clone, Copy)]
pub struct Detail {
    /// Each frame's line.
    pub lines: bool,
    /// The lines of the application's own frames.
    pub own_lines: bool,
    /// Ruby's own labels for files and examples, outside the mixed view.
    pub ruby_labels: bool,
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
        own_lines: false,
        ruby_labels: false,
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
    /// Only the threads whose name or id one of these patterns matches.
    pub threads: Vec<String>,
    /// Only the endpoints that one of these patterns matches.
    pub endpoints: Vec<String>,
    /// Only the request with this id.
    pub request: Option<u64>,
    /// Only the stacks with a function or file that one of these patterns matches.
    pub focus: Vec<String>,
    /// Whether reports for people show idle time. Its rows are there either way.
    pub idle: bool,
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
            threads: Vec::new(),
            endpoints: Vec::new(),
            request: None,
            focus: Vec::new(),
            idle: false,
            span: 0..u64::MAX,
        }
    }
}

impl Selection {
    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.process.is_none_or(|wanted| wanted == pid)
    }

    /// Whether it asks for what only a recording has.
    pub(super) fn needs_recording(&self) -> bool {
        self.process.is_some()
            || self.request.is_some()
            || !(self.threads.is_empty() && self.endpoints.is_empty())
            || self.span != (0..u64::MAX)
    }

    /// `threads` are all that there are to choose from.
    pub(super) fn thread_choice<'a>(
        &self,
        threads: impl Iterator<Item = &'a Thread> + Clone,
    ) -> ThreadChoice {
        let is_tid = |text: &String| {
            threads.clone().any(|thread| thread.tid.is_some_and(|tid| tid.to_string() == *text))
        };
        let (tids, names): (Vec<_>, Vec<_>) = self.threads.iter().cloned().partition(is_tid);
        let has_names = tids.is_empty() || !names.is_empty();
        let names = Patterns::among(&names, threads.map(|thread| thread.name.as_str()));
        ThreadChoice {
            tids: tids.iter().filter_map(|tid| tid.parse().ok()).collect(),
            names: has_names.then_some(names),
        }
    }
}

pub(super) struct ThreadChoice {
    tids: Vec<u32>,
    names: Option<Patterns>,
}

impl ThreadChoice {
    pub(super) fn has(&self, thread: &Thread) -> bool {
        thread.tid.is_some_and(|tid| self.tids.contains(&tid))
            || self.names.as_ref().is_some_and(|names| names.choose(&thread.name))
    }
}
