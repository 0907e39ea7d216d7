//! Reading recordings and collapsed stacks into a [`Profile`]. Without a timeline, its size depends
//! on the distinct stacks that a view shows, and not on how long a recording is.

mod collapsed;
mod command_lines;
mod recording;
mod tree;

use std::collections::BTreeSet;
use std::io::{self, Read, Seek};

use self::recording::RecordingLoader;
use self::tree::Tree;
use super::fold::Fold;
use super::profile::Profile;
use super::row::Weight;
use super::selection::Selection;
use crate::Thread;
use crate::collapsed::ParseError;
use crate::recording::{ReadError, Reader};
use crate::view::DebugSource;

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
            collapsed::add(&mut self.profile, &mut self.tree, input)?;
            let Selection { process, thread, span, .. } = &self.profile.selection;
            if process.is_some() || thread.is_some() || *span != (0..u64::MAX) {
                return Err(InputError::NothingToChoose);
            }
            None
        } else {
            let (profile, tree, is_first) = (&mut self.profile, &mut self.tree, self.files == 0);
            RecordingLoader { profile, tree, is_first }.add(input, debug)?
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
        if !profile.selection.detail.all_frames && !profile.selection.fold.is_empty() {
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
