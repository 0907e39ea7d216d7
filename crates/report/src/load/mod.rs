//! Reading recordings and collapsed stacks into a [`Profile`]. Without a timeline, its size depends
//! on the distinct stacks that a view shows, and not on how long a recording is.

pub mod collapsed;
mod command_lines;
mod recording;
mod tree;

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};
use std::ops::Range;

use stackbraid_profile::recording::{ReadError, Reader};
use stackbraid_profile::{CodeAddress, Source, Thread};

use self::collapsed::ParseError;
use self::tree::Tree;
use crate::fold::Fold;
use crate::view::{Lens, View};
use crate::{Profile, Weight};

/// Finds debug information that a recording lacks.
pub type DebugSource<'a> = &'a mut dyn FnMut(&CodeAddress) -> Option<Source>;

/// What to take from a recording.
#[derive(Debug, Clone)]
pub struct Selection {
    /// Which frames.
    pub lens: Lens,
    /// The gems, libraries and paths whose frames give their weight to the caller.
    pub fold: Vec<String>,
    /// Whether to keep each frame's line.
    pub lines: bool,
    /// Whether to keep each collection, and each reading of the heap with all its figures.
    pub heap_figures: bool,
    /// Whether to keep when each sample was taken, each collection, and the heap's sizes.
    pub timeline: bool,
    /// Whether to keep every frame, for a report that applies `lens` and `fold` as it is read.
    pub switchable: bool,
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
            lens: Lens { view: View::default(), recovered: true },
            fold: Vec::new(),
            lines: false,
            heap_figures: false,
            timeline: false,
            switchable: false,
            values: false,
            process: None,
            thread: None,
            span: 0..u64::MAX,
        }
    }
}

impl Selection {
    fn has_process(&self, pid: u32) -> bool {
        self.process.is_none_or(|wanted| wanted == pid)
    }

    fn has_thread(&self, pid: u32, thread: &Thread) -> bool {
        let is_named = |wanted: &String| {
            thread.name == *wanted || thread.tid.is_some_and(|tid| tid.to_string() == *wanted)
        };
        self.has_process(pid) && self.thread.as_ref().is_none_or(is_named)
    }
}

/// Why a file could not be added.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    /// It is a recording that can't be opened.
    #[error(transparent)]
    Recording(#[from] ReadError),
    /// It could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is not a recording, and has a line that is not a collapsed stack.
    #[error(transparent)]
    Collapsed(#[from] ParseError),
    /// It is a recording and an earlier file is not, or the other way round.
    #[error("recordings hold times and collapsed stacks hold counts, so they can't be added up")]
    Mixed,
    /// It holds collapsed stacks, and only a part of it was asked for.
    #[error("collapsed stacks have no times, processes or threads to choose from")]
    NothingToChoose,
}

/// Why a profile could not be made.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// No process has the id that was asked for.
    #[error("no process {0} is in the recording; it has {1}")]
    NoSuchProcess(u32, String),
    /// No thread has the name or id that was asked for.
    #[error("no thread `{0}` is in the recording; it has {1}")]
    NoSuchThread(String, String),
}

/// Sums up recordings, or files of collapsed stacks, one after another.
pub struct Loader {
    profile: Profile,
    tree: Tree,
    files: usize,
}

impl Loader {
    /// An empty profile.
    pub fn new(selection: Selection) -> Self {
        Self { profile: Profile { selection, ..Profile::default() }, tree: Tree::new(), files: 0 }
    }

    /// Adds a file of either kind. Returns what is wrong with it, if only a part could be read.
    pub fn add(
        &mut self,
        mut input: impl Read + Seek,
        debug: DebugSource<'_>,
    ) -> Result<Option<&'static str>, InputError> {
        let is_collapsed = matches!(Reader::new(&mut input), Err(ReadError::NotARecording));
        input.rewind()?;
        let is_mixed = self.files > 0 && is_collapsed != self.profile.is_collapsed;
        let defect = if is_collapsed {
            self.add_collapsed(input)?;
            None
        } else {
            self.add_recording(input, debug)?
        };
        self.profile.is_collapsed = is_collapsed;
        self.files += 1;
        if is_mixed { Err(InputError::Mixed) } else { Ok(defect) }
    }

    /// The sum of the files.
    pub fn finish(self) -> Result<Profile, LoadError> {
        let mut profile = self.profile;
        check_choices(&profile)?;
        self.tree.move_into(&mut profile);
        let fold = Fold::new(&profile.selection.fold, &profile.frames);
        profile.warnings.extend(fold.warnings());
        if !profile.selection.switchable && !profile.selection.fold.is_empty() {
            Tree::folded(&profile, &fold).move_into(&mut profile);
        }
        profile.timeline.sort();
        if profile.total(Weight::Allocations) > 0 {
            profile.start.allocations = true;
        }
        Ok(profile)
    }
}

fn check_choices(Profile { selection, processes, threads, .. }: &Profile) -> Result<(), LoadError> {
    let listed = |names: BTreeSet<String>| match names.len() {
        0 => "none".to_owned(),
        count => {
            let more = (count > 12).then(|| "and more".into());
            names.into_iter().take(12).chain(more).collect::<Vec<_>>().join(", ")
        }
    };
    let is_selected =
        |thread: &Thread| selection.has_thread(processes[thread.process as usize].pid, thread);
    match (selection.process, &selection.thread) {
        (Some(pid), _) if processes.iter().all(|process| process.pid != pid) => {
            let pids = processes.iter().map(|process| process.pid.to_string());
            Err(LoadError::NoSuchProcess(pid, listed(pids.collect())))
        }
        (_, Some(name)) if !threads.iter().any(is_selected) => {
            let names = threads.iter().map(|thread| thread.name.clone());
            Err(LoadError::NoSuchThread(name.clone(), listed(names.collect())))
        }
        _ => Ok(()),
    }
}
