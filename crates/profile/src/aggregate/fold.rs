//! Hiding the frames of a gem, a library or a path.

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::origin::{Origin, OriginKind};
use super::row::FrameId;
use crate::{Frame, Kind};

/// The gem `rails` has no code of its own.
const RAILS: [&str; 12] = [
    "actioncable",
    "actionmailbox",
    "actionmailer",
    "actionpack",
    "actiontext",
    "actionview",
    "activejob",
    "activemodel",
    "activerecord",
    "activestorage",
    "activesupport",
    "railties",
];

/// Which of a profile's frames some patterns match.
pub struct Fold {
    is_matched: Vec<bool>,
    unused_patterns: Vec<String>,
}

/// `libz.so.1` is also called `libz`.
fn is_called(origin: Origin<'_>, pattern: &WildMatch) -> bool {
    let alias = match origin.kind {
        OriginKind::Library => origin.name.split(".so").next(),
        _ => RAILS.contains(&origin.name).then_some("rails"),
    };
    pattern.matches(origin.name) || alias.is_some_and(|alias| pattern.matches(alias))
}

/// Tests each distinct pair of paths once.
fn matching<'a>(frames: &'a [Frame], test: impl Fn(&'a Frame) -> bool) -> Vec<bool> {
    let mut known = FxHashMap::default();
    let key = |frame: &'a Frame| (frame.kind, &frame.file, &frame.code);
    frames.iter().map(|frame| *known.entry(key(frame)).or_insert_with(|| test(frame))).collect()
}

impl Fold {
    /// A pattern is a name if some gem, assembly or library has it, and otherwise a part of a path.
    /// So `rails` does not fold an app that lives in `/rails`.
    pub fn new(patterns: &[String], frames: &[Frame]) -> Self {
        let mut fold = Self { is_matched: vec![false; frames.len()], unused_patterns: Vec::new() };
        for pattern in patterns {
            let (name, part) = (WildMatch::new(pattern), WildMatch::new(&format!("*{pattern}*")));
            let mut found = matching(frames, |frame| {
                let mut origins = Origin::package(frame).into_iter().chain(Origin::library(frame));
                origins.any(|origin| is_called(origin, &name))
            });
            if !found.contains(&true) {
                found = matching(frames, |frame| {
                    let module = frame.code.as_ref().map(|at| &*at.module.path);
                    frame.file.as_deref().into_iter().chain(module).any(|path| part.matches(path))
                });
            }
            if !found.contains(&true) {
                fold.unused_patterns.push(pattern.clone());
            }
            fold.is_matched.iter_mut().zip(found).for_each(|(all, one)| *all |= one);
        }
        fold
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let warning = |pattern| format!("--fold {pattern} matches no gem, library or path");
        self.unused_patterns.iter().map(warning)
    }

    /// Whether any pattern matches this frame.
    pub fn matches(&self, id: FrameId) -> bool {
        self.is_matched[id as usize]
    }

    /// Takes a stack's frames from the root. The C methods and native code that a folded method
    /// calls go with it, up to the next method that has a package. A gap always stays.
    pub(super) fn hides(&self, id: FrameId, frame: &Frame, is_inside: &mut bool) -> bool {
        if frame.kind == Kind::Dotnet || frame.kind == Kind::Ruby && frame.file.is_some() {
            *is_inside = self.matches(id);
        }
        frame.kind != Kind::Gap && (*is_inside || self.matches(id))
    }
}
