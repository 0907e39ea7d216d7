//! Reading recordings and collapsed stacks into a [`Profile`]. Without a timeline, its size depends
//! on the distinct stacks that a view shows, and not on how long a recording is.

mod choices;
mod collapsed;
mod command_lines;
mod events;
mod labels;
mod recording;
mod requests;
mod samples;
mod stacks;
mod tree;

use std::io::{self, Read, Seek};

pub use self::choices::LoadError;
use self::tree::Tree;
use super::fold::Fold;
use super::idle;
use super::pattern::Patterns;
use super::profile::Profile;
use super::row::Weight;
use super::selection::Selection;
use crate::Frame;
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
    #[error("collapsed stacks have no times, processes, threads or requests to choose from")]
    NothingToChoose,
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
            if self.profile.selection.needs_recording() {
                return Err(InputError::NothingToChoose);
            }
            None
        } else {
            recording::add(&mut self.profile, &mut self.tree, self.files == 0, input, debug)?
        };
        self.profile.is_collapsed = is_collapsed;
        self.files += 1;
        if is_mixed { Err(InputError::Mixed) } else { Ok(defect) }
    }

    /// The sum of the files.
    pub fn finish(self) -> Result<Profile, LoadError> {
        let Self { mut profile, mut tree, .. } = self;
        profile.endpoints = tree.endpoints.drain(..).collect();
        profile.descriptors = tree.descriptors.drain(..).collect();
        choices::check(&profile)?;
        tree.move_into(&mut profile);
        idle::mark(&mut profile);
        if !profile.selection.focus.is_empty() {
            focus(&mut profile)?;
        }
        let fold = Fold::new(&profile.selection.fold, &profile.frames);
        profile.warnings.extend(fold.warnings());
        if !profile.selection.detail.all_frames && !profile.selection.fold.is_empty() {
            Tree::folded(&profile, &fold).move_into(&mut profile);
        }
        profile.timeline.sort();
        if profile.total(Weight::Allocations) > 0 {
            profile.start.allocations = true;
        }
        profile.start.memory |= profile.total(Weight::Memory) > 0;
        Ok(profile)
    }
}

/// Keeps the stacks that `--focus` asks for.
fn focus(profile: &mut Profile) -> Result<(), LoadError> {
    let (focus, frames) = (&profile.selection.focus, &profile.frames);
    let patterns = Patterns::among(focus, frames.iter().map(|frame| &*frame.name));
    let is_wanted = |frame: &Frame| {
        patterns.choose(&frame.name)
            || frame.file.as_ref().is_some_and(|file| patterns.choose(file))
    };
    let is_wanted: Vec<bool> = frames.iter().map(is_wanted).collect();
    if !is_wanted.contains(&true) {
        return Err(LoadError::NothingInFocus(focus.join("` or `")));
    }
    Tree::focused(profile, &is_wanted).move_into(profile);
    profile.compiling_ns = 0;
    // Only the slow ones are known to have run it.
    let kept: Vec<_> =
        (0..profile.requests.len()).filter(|&at| !profile.requests[at].rows.is_empty()).collect();
    profile.requests.retain(|request| !request.rows.is_empty());
    profile.timeline.keep_requests(&kept);
    Ok(())
}
