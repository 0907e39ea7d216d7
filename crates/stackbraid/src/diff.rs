//! `stackbraid diff`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use stackbraid_profile::aggregate::{Detail, Profile, Selection, Weight};
use stackbraid_recorder::DebugInfo;
use stackbraid_report::diff::{self, Input};

use crate::arguments::{self, Diff, DiffFormat};
use crate::messages::warn;
use crate::{files, heap, report};

/// What both have, unless the user has chosen.
fn weight_of(profile: &Profile, other: &Profile, chosen: Option<arguments::Weight>) -> Weight {
    match chosen {
        Some(arguments::Weight::Allocations) => Weight::Allocations,
        Some(arguments::Weight::Memory) => Weight::Memory,
        _ if !profile.is_timed() => Weight::Samples,
        Some(arguments::Weight::Cpu) => Weight::Cpu,
        Some(arguments::Weight::Wall) => Weight::Wall,
        None if other.default_weight() == Weight::Cpu => Weight::Cpu,
        None => profile.default_weight(),
    }
}

fn check(Input { name, profile, weight }: Input<'_>) -> Result<()> {
    ensure!(
        weight != Weight::Allocations || profile.has_allocations(),
        "{name} has no allocations; record it with `stackbraid record --allocations`"
    );
    ensure!(
        weight != Weight::Memory || profile.start.memory,
        "{name} has no memory weights; record it with `stackbraid record --memory`"
    );
    ensure!(
        weight != Weight::Wall || profile.default_weight() == Weight::Wall,
        "{name} was made with --clock cpu, so it has no wall time; compare with --weight cpu"
    );
    ensure!(profile.total(weight) > 0, "{name} has no samples to compare");
    Ok(())
}

pub fn run(arguments: &Diff) -> Result<ExitCode> {
    let (output, paths) = (arguments.output.as_deref(), [&arguments.before, &arguments.after]);
    for input in paths {
        let is_input = output.is_some_and(|output| files::is_same_file(output, input));
        ensure!(!is_input, "{} is one of the profiles; choose another --output", input.display());
    }
    if let Some(compared) = heap::diff(arguments)? {
        return Ok(compared);
    }
    let detail = Detail { timeline: true, ..Detail::NONE };
    let selection = Selection { detail, ..arguments.part.selection()? };
    let mut debug = DebugInfo::new(arguments.debug.directories.clone());
    let mut load = |path: &PathBuf| {
        let mut source = |at: &stackbraid_profile::CodeAddress| {
            debug.source(&at.module, at.offset, at.spot, || None)
        };
        let (profile, _) =
            report::load(std::slice::from_ref(path), selection.clone(), &mut source)?;
        anyhow::Ok(profile)
    };
    let profiles = [load(paths[0])?, load(paths[1])?];
    let warnings = profiles.iter().flat_map(|profile| profile.warnings.clone());
    warnings.chain(debug.take_warnings()).collect::<BTreeSet<_>>().iter().for_each(warn);

    let names = paths.map(|path| Path::to_string_lossy(path));
    let [before, after] = [0, 1].map(|side| Input {
        name: &names[side],
        profile: &profiles[side],
        weight: weight_of(&profiles[side], &profiles[1 - side], arguments.weight),
    });
    check(before).and(check(after))?;
    let format =
        match arguments.format.or(output.and_then(DiffFormat::of)).unwrap_or(DiffFormat::Summary) {
            DiffFormat::Summary => diff::Format::Summary,
            DiffFormat::Flamegraph => diff::Format::Flamegraph,
            DiffFormat::Html => diff::Format::Html,
            DiffFormat::Json => diff::Format::Json,
        };
    let diff = diff::Diff::new(before, after);
    diff.warnings.iter().for_each(warn);
    files::write_result(output, |out| diff.write(format, out))?;
    if let Some(limit) = arguments.fail_above {
        let [found, allowed] = [diff.regression(), limit].map(|part| 100.0 * part);
        ensure!(found <= allowed, "it is {found:.0}% slower, and --fail-above allows {allowed}%");
    }
    Ok(ExitCode::SUCCESS)
}
