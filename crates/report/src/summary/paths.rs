//! Lists of the heaviest call paths.
//!
//! A path is the last few methods of a stack and the application's frames that led there, so that a
//! method which spreads its time over many native functions still stands out. Above it stand the
//! native frames that it is most often in.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use stackbraid_profile::Frame;
use stackbraid_profile::aggregate::{NodeId, Profile};
use stackbraid_profile::text::{marked_name, percent, printable};

use super::functions::short_path;
use super::part::{Part, heaviest, placed};

const FRAMES: usize = 5;
/// Where the application has frames, this many are shown, under this many of a library's.
const OWN_FRAMES: usize = 2;
const LIBRARY_FRAMES: usize = 3;
/// Of a long run of native frames, this many are shown from each end.
const NATIVE_ENDS: usize = 2;
const INDENT: &str = "                   ";

fn with_file(frame: &Frame) -> String {
    match &frame.file {
        Some(file) if frame.kind.is_method() && !frame.name.ends_with(')') => {
            format!("{}  ({})", marked_name(frame), printable(short_path(file)))
        }
        _ => marked_name(frame),
    }
}

/// The path through a stack's methods, leaf first.
fn path(profile: &Profile, stack: NodeId) -> Vec<String> {
    let methods = || profile.leaf_first(stack).filter(|&id| profile.frame(id).kind.is_method());
    let first = |count| methods().take(count).map(|id| with_file(profile.frame(id))).collect();
    let Some(in_libraries) = methods().position(|id| profile.is_own(id)) else {
        return first(FRAMES);
    };
    let mut path: Vec<String> = first(in_libraries.min(LIBRARY_FRAMES));
    if in_libraries > LIBRARY_FRAMES {
        path.push("…".to_owned());
    }
    let own = methods().filter(|&id| profile.is_own(id)).take(OWN_FRAMES);
    path.extend(own.map(|id| profile.frame(id)).map(|frame| placed(marked_name(frame), frame)));
    path
}

/// A stack's native tip and its path, each leaf first.
fn split(profile: &Profile, stack: NodeId) -> (Vec<String>, Vec<String>) {
    let frames = || profile.leaf_first(stack).map(|id| profile.frame(id));
    match frames().position(|frame| frame.kind.is_method()) {
        Some(tip) => {
            // libc's internal functions say no more than the one that was called.
            let is_public = |frame: &Frame| !frame.name.starts_with("__");
            let internal = frames().take(tip).position(is_public).unwrap_or(0);
            (frames().take(tip).skip(internal).map(marked_name).collect(), path(profile, stack))
        }
        None if stack == 0 => (Vec::new(), vec!["(no frames in this view)".to_owned()]),
        None => (Vec::new(), frames().take(FRAMES).map(with_file).collect()),
    }
}

pub fn write(part: Part<'_>, title: &str, count: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut by_stack = FxHashMap::<NodeId, u64>::default();
    for (row, weight) in part.rows() {
        let sum = by_stack.entry(row.stack).or_default();
        *sum = sum.saturating_add(weight);
    }
    let splits = || by_stack.iter().map(|(&stack, &weight)| (split(part.profile, stack), weight));
    let whole = part.total();
    let mut top = heaviest(splits().map(|((_, path), weight)| (path, weight)), count);
    top.retain(|&(_, weight)| weight >= whole / 200);
    if !top.is_empty() {
        writeln!(out, "\n{title} (leaf first)")?;
    }
    let place = |path: &Vec<String>| top.iter().position(|(known, _)| known == path);
    let tips = heaviest(
        splits().filter_map(|((tip, path), weight)| Some(((place(&path)?, tip), weight))),
        usize::MAX,
    );
    for (index, (path, weight)) in top.iter().enumerate() {
        let tip = tips
            .iter()
            .find(|((place, _), _)| *place == index)
            .filter(|((_, tip), share)| !tip.is_empty() && *share >= weight / 4);
        let native = tip.map(|((_, tip), share)| {
            let mut names = tip.clone();
            if names.len() > 2 * NATIVE_ENDS + 1 {
                names.splice(NATIVE_ENDS..tip.len() - NATIVE_ENDS, ["…".to_owned()]);
            }
            let share = (*share < weight / 20 * 19)
                .then(|| format!("  ({} of it)", percent(*share, *weight)));
            names.join(" < ") + &share.unwrap_or_default()
        });
        let lines: Vec<&str> = native.iter().chain(path).map(String::as_str).collect();
        writeln!(out, "{}  {}", part.columns(*weight, whole), lines.join(&format!("\n{INDENT}")))?;
    }
    Ok(())
}
